package cli

// ignoreBackgroundReads has nothing to do where there is no job control.
func ignoreBackgroundReads() {}
