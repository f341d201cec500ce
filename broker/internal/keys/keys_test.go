package keys

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	seed := []byte("thirty-two bytes that stay inside")[:ed25519.SeedSize]
	public := ed25519.NewKeyFromSeed(seed).Public().(ed25519.PublicKey)
	good, _ := json.Marshal(stored{Version: version, Seed: seed, Keys: []Key{{Public: public}}})
	f.Add(good)
	f.Add(good[:len(good)-2])
	f.Fuzz(func(t *testing.T, data []byte) {
		ring, err := parse(data)
		if err != nil {
			if strings.Contains(err.Error(), base64.StdEncoding.EncodeToString(seed)[:8]) {
				t.Errorf("the error quotes the key: %v", err)
			}
			return
		}
		if !ed25519.Verify(ring.Keys[len(ring.Keys)-1].Public, data, ed25519.Sign(ring.Signer, data)) {
			t.Error("the newest public key is not the signer's")
		}
	})
}
