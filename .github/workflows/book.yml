name: book

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      BOOK_REQUIRE_PRIMARY: "1"
      BOOK_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
      BOOK_BRANCH: main
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
          cache: pip
          cache-dependency-path: constraints.txt
      - uses: actions/cache@v4
        with:
          path: |
            _build/cache
            _build/downloads
            ~/.cache/bayestext
          key: book-${{ hashFiles('bayestext/**/*.py', 'booktools/*.py', 'constraints.txt') }}-${{ hashFiles('chapters/*.md') }}
          restore-keys: book-${{ hashFiles('bayestext/**/*.py', 'booktools/*.py', 'constraints.txt') }}-
      - run: make test lint
      - run: make book
      - run: make test-delivery
      - uses: actions/upload-pages-artifact@v3
        with:
          path: _build/html

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
