// Package gitview lets git work in the sandbox although some tracked files are
// hidden, and keeps the contents of hidden files in git's history out of reach.
//
// Git would take a hidden file for deleted, so it is served an index in which such
// files are marked skip-worktree. The marks are taken out of the index that it writes.
//
// A survey, which is kept between runs, finds the path of every blob in a repository.
// Those of hidden files are masked, and so are those that have no path. No program can
// open a loose one. Only the host's own git can open a pack that holds one, and it is
// served a pack index in which that object's offset leads elsewhere. Any other program,
// and a git that copies packs, gets a copy without them. The few git commands that
// move objects without ever printing them get the real bytes.
//
// The patches and conflicts that git saves in its folder are withheld if they are of a hidden file.
//
// The view only narrows what the table allows.
package gitview
