package cssparse

import "github.com/umwelt-policy/umwelt/internal/base/diag"

// Positions and findings, as this package, world, cascade and compile return them.
type (
	// Source is a file's name and text.
	Source = diag.Source
	// Span is a range of a [Source].
	Span = diag.Span
	// Diagnostics are the findings of one run.
	Diagnostics = diag.List
	// Diagnostic is one finding.
	Diagnostic = diag.Diagnostic
	// Note points at a second place that a finding is about.
	Note = diag.Note
	// Fix is one way to settle a diagnostic.
	Fix = diag.Fix
	// Edit replaces a span by a text.
	Edit = diag.Edit
	// Severity says whether a finding stops compilation.
	Severity = diag.Severity
)
