"""Recording a run, finding it again, judging it and writing its bundle."""
