// Package defaults tests what `umwelt init` and `umwelt hook install` give, by
// really running commands as the installed hook rewrites them.
package defaults
