import grimp

LAYERS = ("adapters", "app", "corpus", "ledger", "oracles", "replay", "schemas")


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph(*(f"ace.{layer}" for layer in LAYERS), cache_dir=None)
    circles = [
        (module, other)
        for module in graph.modules
        for other in graph.find_modules_directly_imported_by(module)
        if module in graph.find_upstream_modules(other)
    ]
    assert circles == []
