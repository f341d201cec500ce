package undo

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// The limits of all that is kept. The oldest calls go first.
const (
	maxAge   = 7 * 24 * time.Hour
	maxTotal = 4 << 30
	maxCalls = 2000
)

const (
	// A sweep reads every journal, so it waits for some time to pass or for a large call.
	sweepEvery = 5 * time.Minute
	largeCall  = 32 << 20
	// neverRan is the age at which a call that has changed nothing is taken not to run any more.
	neverRan = time.Hour
	// blockSize is about what a small file takes on the disk.
	blockSize = 4096
)

func sweepIfDue(state string, justKept int64) {
	mark := filepath.Join(storeOf(state), "swept")
	info, err := os.Stat(mark)
	if err == nil && time.Since(info.ModTime()).Abs() < sweepEvery && justKept < largeCall {
		return
	}
	_ = os.WriteFile(mark, []byte("\n"), 0o600) // without it, the next call sweeps again
	sweep(state, time.Now())
}

// sweep removes what is past the limits. What fails is left for the next one.
func sweep(state string, now time.Time) {
	folders, _ := callFolders(state)
	var total int64
	calls := 0
	for _, folder := range folders {
		started, _, _ := strings.Cut(filepath.Base(folder), "-")
		nanoseconds, _ := strconv.ParseInt(started, 16, 64)
		age := now.Sub(time.Unix(0, nanoseconds))
		size, isOfUse := int64(0), age <= maxAge && total <= maxTotal && calls < maxCalls
		if isOfUse {
			size, isOfUse = weighCall(folder, age)
		}
		total += size
		if !isOfUse || total > maxTotal {
			_ = os.RemoveAll(folder)
			continue
		}
		calls++
	}
}

// weighCall returns the size of what a call has kept, and whether it may be needed.
func weighCall(folder string, age time.Duration) (size int64, isOfUse bool) {
	data, _ := os.ReadFile(filepath.Join(folder, journalName)) // without one, it has kept nothing yet
	j := parseJournal(data)
	// A call that may still be running, or be waiting for a person, can yet lose its files.
	isOver := j.finished || age > neverRan
	isOfUse = !isOver || j.Version > version
	for _, r := range j.files {
		size += r.Was.Size + blockSize
		// Once it is of use, only links are left to look at.
		if !isOver || (isOfUse && !r.Linked) {
			continue
		}
		now, err := os.Lstat(string(r.Path))
		if err == nil {
			r.unlinkIfInUse(folder, now)
		}
		isOfUse = isOfUse || err != nil || stampOf(now) != r.Was
	}
	if !isOfUse {
		return 0, false
	}
	return size, true
}
