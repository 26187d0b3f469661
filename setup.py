import re
from pathlib import Path

from setuptools import find_packages, setup

here = Path(__file__).parent
version = re.search(r'^__version__ = "(.+)"', (here / "compiler/py2onnx/__init__.py").read_text("utf-8"), re.MULTILINE)

setup(
    name="py2onnx",
    version=version[1],
    description="Compiles PyTorch, Chainer and NumPy programs, with their loops and branches, to standard ONNX",
    long_description=(here / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    package_dir={"py2onnx": "compiler/py2onnx", "py2onnx_tools": "tools/py2onnx_tools"},
    packages=find_packages("compiler") + find_packages("tools"),
    package_data={"py2onnx": ["py.typed"]},
    # Chainer is no extra, since pip cannot build it unaided: `py2onnx install-chainer` installs it.
    install_requires=["numpy>=2,<3", "onnx>=1.17", "onnxruntime>=1.26", "graphviz>=0.20", "rich>=13"],
    extras_require={
        "hdf5": ["h5py"],
        "torch": ["torch>=2.13,<3", "safetensors"],
        "dev": [
            "expecttest",
            "h5py",
            "hypothesis",
            "import-linter>=2.18,<3",
            "matplotlib",
            "mypy~=2.5.0",
            "onnxscript",
            "pytest",
            "pytest-xdist",
            "requests",
            "ruff~=0.17.8",
            "safetensors",
            "scipy",
            "torch==2.13.0",
            "tqdm",
            "transformers~=5.27.0",
        ],
    },
    entry_points={"console_scripts": ["py2onnx = py2onnx_tools.main:main"]},
    classifiers=[
        "Programming Language :: Python :: 3.11",
        "Programming Language :: Python :: 3.12",
        "Programming Language :: Python :: 3.13",
        "Programming Language :: Python :: 3.14",
        "Topic :: Software Development :: Compilers",
    ],
)
