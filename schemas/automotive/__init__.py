"""The automotive track's vocabulary: cases, adapter messages, reasons and reports."""
