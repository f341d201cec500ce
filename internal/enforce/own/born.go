package own

import "time"

// BornSince says whether what is at a real path was made at or after a time. It stands
// in for a [Record] where none was kept.
func BornSince(path string, since time.Time) bool {
	id, ok := identify(path)
	return ok && !time.Unix(0, id.born).Before(since.Add(-tick)) && isUsers(path)
}
