"""Ships the top-level configs/ inside the package, as utopia/configs. All else is in pyproject.toml."""

from setuptools import find_namespace_packages, setup

setup(
    packages=[
        *find_namespace_packages(include=["utopia", "utopia.*"]),
        "utopia.configs",
        *(f"utopia.configs.{name}" for name in find_namespace_packages("configs")),
    ],
    package_dir={"utopia": "utopia", "utopia.configs": "configs"},
    package_data={"": ["*.css", "*.html", "*.js", "*.json", "*.npz", "*.safetensors", "*.svg"]},
)
