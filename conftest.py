from extras import skip_without_torch


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.suffix == ".ipynb":
            item.add_marker(skip_without_torch(item.path))
