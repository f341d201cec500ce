// Package console tests how approvals reach a person, through the built commands:
// notifications, `approvals --watch`, and the console in Chromium.
package console
