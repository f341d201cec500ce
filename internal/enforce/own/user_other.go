//go:build !unix

package own

// isUsers holds of every file here, where each account has a temporary folder to itself.
func isUsers(string) bool { return true }
