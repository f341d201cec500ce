package wasi

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

const (
	// maxBinary is the size of the largest module or component, in bytes.
	maxBinary = 256 << 20
	// maxCached is for how many binaries compiled code is kept.
	maxCached = 32
)

// Binary is a module or a component that has been read. This process never looks further into it than its preamble.
type Binary struct {
	data   []byte
	digest string
}

// IsBinary says whether a command names a module or a component.
func IsBinary(name string) bool { return strings.EqualFold(filepath.Ext(name), ".wasm") }

// Load reads a binary's file.
func Load(path string) (*Binary, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxBinary {
		return nil, fmt.Errorf("%s: it must be a regular file of at most %d MiB", path, maxBinary>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if len(data) < 8 || string(data[:4]) != "\x00asm" {
		return nil, fmt.Errorf("%s: this is not a WebAssembly binary; build one, as with --target wasm32-wasip2 or GOOS=wasip1 GOARCH=wasm", path)
	}
	digest := sha256.Sum256(data)
	return &Binary{data, hex.EncodeToString(digest[:])}, nil
}

// IsComponent says whether it is a component, and not a module.
func (b *Binary) IsComponent() bool { return wire.IsComponent(b.data) }

// cacheIn makes the folder for this binary's compiled code, and returns it or "". Each
// binary has its own, so that one which subverts the compiler can spoil only its own code.
func (b *Binary) cacheIn(caches string) string {
	cache := filepath.Join(caches, b.digest)
	if caches == "" || os.MkdirAll(cache, 0o700) != nil {
		return ""
	}
	_ = os.Chtimes(cache, time.Time{}, time.Now()) // at worst it is pruned early
	return cache
}

// prune removes the code that has gone unused the longest. What it cannot remove stays.
func prune(caches string) {
	entries, _ := os.ReadDir(caches)
	if len(entries) <= maxCached {
		return
	}
	var found []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			found = append(found, info)
		}
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range found[min(len(found), maxCached):] {
		_ = os.RemoveAll(filepath.Join(caches, info.Name()))
	}
}
