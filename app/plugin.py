"""What a track's author needs. A track is a `Track`, named by an entry point in `ace.tracks`."""

__all__ = [
    *("Track", "Version", "Observations", "Corpus", "InputFile", "Inputs", "AceError"),
    *("RunOpened", "CaseRecord", "Entry", "Recording", "record"),
    *("Adapter", "Live", "Command", "Conversation", "Peer", "Gate", "Trial", "Control"),
    *("Evaluator", "PlainEvaluator", "Case", "Event", "Story", "Step", "Mark"),
    *("Outcome", "CaseOutcome", "Finding", "verdict_of", "exit_code"),
    *("Model", "validated", "canonical_line"),
]
