import sys

from py2onnx_tools.main import main

sys.exit(main())
