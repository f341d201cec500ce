// Package strictjson refuses JSON about whose meaning readers disagree.
package strictjson

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// maxDepth is how deeply lists and objects may nest.
const maxDepth = 200

// Check refuses a value in which a key stands twice, at any depth: some readers
// take the first, and others the last.
func Check(data []byte) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return checkKeys(dec, 0)
}

func checkKeys(dec *json.Decoder, depth int) error {
	token, err := dec.Token()
	open, nested := token.(json.Delim)
	if err != nil || !nested {
		return err
	}
	if depth > maxDepth {
		return fmt.Errorf("the JSON nests more than %d deep", maxDepth)
	}
	keys := map[json.Token]bool{}
	for dec.More() {
		if open == '{' {
			key, err := dec.Token()
			if err != nil {
				return err
			}
			if keys[key] {
				return fmt.Errorf("the key %.80q stands twice", key)
			}
			keys[key] = true
		}
		if err := checkKeys(dec, depth+1); err != nil {
			return err
		}
	}
	_, err = dec.Token()
	return err
}
