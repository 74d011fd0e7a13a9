"""Drawing rows and filling missing cells, given the cells that are known."""
