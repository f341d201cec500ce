package toolchain

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestCleanProjectSettings(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{
			".npmrc", "\ufeff@secretco:registry = https://r.example/\r\n//r.example/:_authToken=CANARY\r\n_auth=CANARY\n; _auth=CANARY\nnode-linker=hoisted # CANARY\nx=CANARY0123456789",
			"@secretco:registry = https://r.example/\nnode-linker=hoisted\n",
		},
		{".yarnrc", "\"@a:registry\" \"https://u:CANARY@r.example\"\n\"//r.example/:_authToken\" \"CANARY\"\n", "\"@a:registry\" \"https://r.example\"\n"},
		{
			".yarnrc.yml", "npmScopes:\n  a:\n    npmAuthIdent: >\n      u:CANARY\n    npmRegistryServer: \"https://r.example/token/CANARY\"\nplugins:\n  - a.js\n",
			"npmScopes:\n  a:\n    npmAuthIdent: \"\"\n    npmRegistryServer: \"https://r.example/token/withheld\"\nplugins:\n  - a.js\n",
		},
		{".yarnrc.yml", "npmScopes: {a: {npmRegistryServer: https://r.example, npmAuthToken: CANARY}}", "refused"},
		{".cargo/config.toml", "[registries.a]\nindex = \"sparse+https://r.example/\"\ntoken = \"CANARY\"\n[env]\nA = \"CANARY\"\n", "[registries.a]\nindex = \"sparse+https://r.example/\"\n"},
		{"pip.conf", "[global]\nindex-url = https://__token__:CANARY@r.example/simple\n", "[global]\nindex-url = https://r.example/simple\n"},
		{"uv.toml", "[[index]]\nurl = \"https://u:CANARY@r.example/\"\n", "[[index]]\nurl = \"https://r.example/\"\n"},
	} {
		got, err := CleanProjectSettings("/p/"+c.name, []byte(c.text))
		if err != nil {
			got = []byte("refused")
		}
		if diff := cmp.Diff(c.want, string(got)); diff != "" || !IsProjectSettings("/p/"+c.name) {
			t.Errorf("%s (-want +got):\n%s", c.name, diff)
		}
	}
}
