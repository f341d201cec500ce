//go:build !linux && !darwin && !windows

package own

// identify knows no time of birth here, so no file that exists is the task's.
func identify(string) (identity, bool) { return identity{}, false }
