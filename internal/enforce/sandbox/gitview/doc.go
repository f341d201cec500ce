// Package gitview lets git work in the sandbox although some tracked files are
// hidden, and keeps those files' contents in git's history out of reach.
//
// Git would take a hidden file for deleted, so it is served an index in which such
// files are marked skip-worktree. The marks are taken out of the index that it writes.
//
// The objects that hold a hidden file's versions are masked. No program can open
// a loose one. Only the host's own git can open a pack that holds one, and it is
// served a pack index in which that object's offset leads elsewhere. The few git
// commands that move objects without ever printing them get the real bytes.
//
// The view only narrows what the table allows, but for [View.Vouch].
package gitview
