exports_files(["conftest.py"])
