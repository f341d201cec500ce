//go:build unix && !linux

package warden

import "syscall"

func adopt() *syscall.SysProcAttr { return nil }

func killOrphans() {}
