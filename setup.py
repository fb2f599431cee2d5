"""Joins the two lists of requirements, and ships configs/ as utopia/configs. All else is in pyproject.toml."""

from pathlib import Path

from setuptools import find_namespace_packages, setup

lines = [
    line for name in ("requirements-light.txt", "requirements.txt") for line in Path(name).read_text().splitlines()
]
setup(
    install_requires=[line for line in lines if not line.startswith("-r")],
    packages=[
        *find_namespace_packages(include=["utopia", "utopia.*"]),
        "utopia.configs",
        *(f"utopia.configs.{name}" for name in find_namespace_packages("configs")),
    ],
    package_dir={"utopia": "utopia", "utopia.configs": "configs"},
    package_data={"": ["*.css", "*.html", "*.js", "*.json", "*.npz", "*.safetensors", "*.svg"]},
)
