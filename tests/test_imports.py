from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_but_for_the_types_of_context_and_plugins():
    graph = grimp.build_graph("ptts", cache_dir=None)
    graph.remove_import(importer="ptts.runtime.plugins", imported="ptts.runtime.context")
    imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)
