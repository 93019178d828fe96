"""What only the book's build needs. None of it is part of the installed package."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "_build"
