package toolcall

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// The table judges names, and a hard link is a further name for a hidden file's bytes. A file
// tells how many names it has and not which, so the hidden ones are searched for.

// maxSearched is how many entries one search looks at.
const maxSearched = 500_000

// keyFolders are the folders in the home folder whose files are searched too.
var keyFolders = []string{".", ".ssh", ".aws", ".kube", ".docker", ".config/gh"}

// LinkedSecret is a file that a rule hides, and that has further names.
type LinkedSecret struct {
	ID   string
	Info fs.FileInfo
	// Denial is the table's on reading it.
	Denial checker.Decision
}

// LinkedSecrets returns the hidden files that have further names. It leaves out
// installed packages, of which a store may link a great many, and git's folders.
func (j *Judge) LinkedSecrets(who checker.Context) (found []LinkedSecret) {
	budget := maxSearched
	search := func(dir string) (beneath []string) {
		entries, _ := os.ReadDir(dir) // what cannot be listed is not found
		budget -= len(entries)
		for _, e := range entries {
			name := filepath.Join(dir, e.Name())
			if e.IsDir() && e.Name() != ".git" && !slices.Contains(harness.DependencyFolders(), e.Name()) {
				beneath = append(beneath, name)
			} else if secret, is := j.linkedSecret(who, name, e); is {
				found = append(found, secret)
			}
		}
		return beneath
	}
	if home := j.paths.Home(); home != "" {
		for _, name := range keyFolders {
			search(filepath.Join(home, name))
		}
	}
	for queue := []string{j.root}; len(queue) > 0 && budget > 0; {
		queue = append(queue[1:], search(queue[0])...)
	}
	return found
}

func (j *Judge) linkedSecret(who checker.Context, name string, e fs.DirEntry) (secret LinkedSecret, is bool) {
	if !e.Type().IsRegular() {
		return secret, false
	}
	id, inWorld := j.paths.ID(name)
	d := j.check(&checker.Request{Context: who, Access: checker.Read, Type: "file", ID: id})
	// What the world merely lacks, such as a build's output, is no secret.
	if !inWorld || d.Verdict != checker.Deny || d.Cause != checker.Rule || d.Entity.Type != "file" {
		return secret, false
	}
	info, err := e.Info()
	return LinkedSecret{id, info, d}, err == nil && hasOtherNames(info) && info.Size() > 0
}

// Refusal returns the decision on reading the file under another name.
func (s *LinkedSecret) Refusal(id string) checker.Decision {
	d := s.Denial
	d.Entity.ID, d.Reason = id, "it is a hard link to a hidden file, and "+d.Reason
	return d
}

// lastSearch is what a judge remembers of [Judge.LinkedSecrets].
type lastSearch struct {
	mu    sync.Mutex
	who   string
	ended time.Time
	found []LinkedSecret
}

// searchSecrets searches anew for each call. Single accesses, of which a listing makes thousands, share a recent search.
func (t *tracker) searchSecrets() []LinkedSecret {
	if t.stated == nil {
		return t.LinkedSecrets(t.contexts[0])
	}
	last := &t.surroundings.search
	last.mu.Lock()
	defer last.mu.Unlock()
	if who := fmt.Sprint(t.contexts[0]); who != last.who || time.Since(last.ended) > rememberFor {
		last.found = t.LinkedSecrets(t.contexts[0])
		last.who, last.ended = who, time.Now()
	}
	return last.found
}

// guardOtherNames denies reading a file that is hidden under another name.
func (t *tracker) guardOtherNames(id string, at location) {
	if !at.Exists || !at.Mode.IsRegular() || t.leftToSupervisor() || t.denied() {
		return
	}
	info, err := os.Lstat(at.Path)
	if err != nil || !hasOtherNames(info) {
		return
	}
	if t.linked == nil {
		t.linked = sync.OnceValue(t.searchSecrets)
	}
	for _, secret := range t.linked() {
		if secret.ID != id && os.SameFile(secret.Info, info) {
			t.record(checker.Request{Context: t.contexts[0], Access: checker.Read, Type: "file", ID: id}, secret.Refusal(id), incidental)
			return
		}
	}
}
