//go:build linux

package gitview

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxFolders is the most folders that one walk may meet, so that a forged tree is no endless one.
const maxFolders = 1 << 21

// versions are the trees that stand for one folder. The known ones are those of
// commits that are walked at another time, so what they hold can be passed over.
type versions struct {
	fresh, known []string
	// entries holds those that have been met, as the trees spell them.
	entries map[string]bool
}

// walk calls found for each file that some commits have and their other parents lack.
// So a new commit costs only the folders that it has changed.
func (s *store) walk(r *reader, commits []string, found func(name, id string)) error {
	top, parents := &versions{}, map[string]bool{}
	err := r.read(commits, func(_ int, content []byte) {
		top.fresh = append(top.fresh, s.idsIn(content, "tree ")...)
		for _, id := range s.idsIn(content, "parent ") {
			parents[id] = true
		}
	})
	for _, id := range commits {
		delete(parents, id)
	}
	if err == nil {
		err = r.read(slices.Collect(maps.Keys(parents)), func(_ int, content []byte) { top.known = append(top.known, s.idsIn(content, "tree ")...) })
	}
	folders := 0
	for level := map[string]*versions{"": top}; err == nil && len(level) > 0; {
		folders += len(level)
		if folders > maxFolders {
			return fmt.Errorf("it has more than %d folders", maxFolders)
		}
		level, err = s.descend(r, level, found)
	}
	return err
}

// idsIn returns the ids in those lines of a commit's head that start in some way.
func (s *store) idsIn(commit []byte, start string) (ids []string) {
	head, _, _ := bytes.Cut(commit, []byte("\n\n"))
	for line := range bytes.SplitSeq(head, []byte("\n")) {
		if digits, ok := bytes.CutPrefix(line, []byte(start)); ok {
			if id, err := hex.AppendDecode(nil, digits); err == nil && len(id) == int(s.hash) {
				ids = append(ids, string(id))
			}
		}
	}
	return ids
}

// descend reads the folders of one depth, and returns those of the next that have something new.
func (s *store) descend(r *reader, level map[string]*versions, found func(name, id string)) (map[string]*versions, error) {
	type place struct {
		dir     string
		isFresh bool
	}
	var trees []string
	var places []place
	for _, dir := range slices.Sorted(maps.Keys(level)) {
		folder := level[dir]
		folder.entries = map[string]bool{}
		for i, id := range slices.Concat(folder.known, folder.fresh) {
			trees, places = append(trees, id), append(places, place{dir, i >= len(folder.known)})
		}
	}
	next := map[string]*versions{}
	err := r.read(trees, func(i int, content []byte) {
		at, met := places[i], level[places[i].dir].entries
		for size := s.entrySize(content); size > 0; content, size = content[size:], s.entrySize(content[size:]) {
			if met[string(content[:size])] {
				continue
			}
			entry := string(content[:size])
			met[entry] = true
			mode, base, _ := strings.Cut(entry[:size-int(s.hash)-1], " ")
			name, id := at.dir+base, entry[size-int(s.hash):]
			switch mode = strings.TrimLeft(mode, "0"); {
			case len(name) > maxName || len(next) > maxFolders:
			case mode == "40000":
				if next[name+"/"] == nil {
					next[name+"/"] = &versions{}
				}
				next[name+"/"].add(id, at.isFresh)
			case !at.isFresh || mode == "160000":
			case mode == "120000":
				found(links, id)
			default:
				found(name, id)
			}
		}
	})
	maps.DeleteFunc(next, func(_ string, folder *versions) bool { return len(folder.fresh) == 0 })
	return next, err
}

func (v *versions) add(tree string, isFresh bool) {
	if isFresh {
		v.fresh = append(v.fresh, tree)
	} else {
		v.known = append(v.known, tree)
	}
}

// entrySize returns the length of a tree's first entry: a mode, a name, a NUL and an id. At the end it is 0.
func (s *store) entrySize(tree []byte) int {
	end := bytes.IndexByte(tree, 0)
	if end < 0 || len(tree) < end+1+int(s.hash) {
		return 0
	}
	return end + 1 + int(s.hash)
}
