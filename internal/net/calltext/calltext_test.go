package calltext

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"mvdan.cc/sh/v3/syntax"

	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
)

func newCleaner() *Cleaner { return &Cleaner{Scrub: secret.NewScrubber("the*brokers own").String} }

// In these texts «…» marks what must be masked. All else must stay.
var commands = []string{
	`curl -H "Authorization: Bearer «abc.DEF-123»" https://example.org/`,
	`curl -H 'authorization: «abcdef123456»' -H 'Accept: text/html' x`,
	`curl -H "X-Api-Key: «k»" -H 'Cookie: «a=1; b=2»' -H "PRIVATE-TOKEN: «abc»" x`,
	`curl -H Authorization:«abc123» x`,
	`curl -u ana:«pa55» x; curl --user 'ana:«p w»' x; curl -u «sk_short»: x`,
	`curl -d '{"user":"ana","password":"«p w»","n":1}' -d "{\"api_key\": \"«k»\"}" x`,
	`curl 'https://example.org/a?page=2&access_token=«abc»&key=«k»&sig=«s%2F»'`,
	`git clone https://ana:«p@ss»@example.org/r.git && psql postgres://u:«p»@db/x`,
	`git clone https://«0123456789abcdef0123456789»@example.org/r.git`,
	`GITHUB_TOKEN=«abc» PGPASSWORD='«a b»' AWS_SECRET_ACCESS_KEY="«a/b»" make`,
	`export STRIPE_KEY=«abc»; DB_PASS=«x» npm start`,
	`tool --token «abc» --password=«def» --api-key "«g h»" --client-secret '«$x»' file`,
	`mysql -u root -p«hunter2» db; sshpass -p «hunter2» ssh -p 22 host; docker login -u ana -p «x» r`,
	`aws configure set aws_secret_access_key «wJalrXUtnFEMI/K7MDENG»`,
	`npm config set //registry.example.org/:_authToken=«abc»`,
	`echo «ghp_0123456789abcdefghijABCDEFGHIJ012345» | gh auth login --with-token`,
	`echo «AKIAIOSFODNN7EXAMPLE» «eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.c2ln» «umwh1.0123456789abcdef.ABCDEF»`,
	"echo '-----BEGIN RSA PRIVATE KEY-----«\nMIIE+/=\n»-----END RSA PRIVATE KEY-----' > k",
	`psql -c "ALTER USER a PASSWORD '«x»'"`,
	`python -c 'connect(password="«x»", host="h")'`,
	`echo «the*brokers own» «dGhlKmJyb2tlcnMgb3du» *`,
	`bash -c "TOKEN=«abc» make"; docker run -e 'DB_PASSWORD=«p&ss(w)»' x`,

	`git push --force -u origin main; git log --show-signature main; tool --auth 2>&1`,
	`git commit -m "fix token: refresh it before the password expires"`,
	`grep "password: " file; grep -r API_KEY src/config2.go; grep -rn "token=" .`,
	`TOKEN= make; TOKEN=$(cat f) SECRET="$OTHER" PASSWORD=` + "`rm x`" + ` make`,
	`curl -H "Authorization: Bearer $TOKEN" https://ana:$P@example.org:8080/a@b`,
	`gh auth status; tool --token-file f --max-tokens 5 --no-auth x --password-stdin y`,
	`docker run -u 1000:1000 -p 80:80 x; mkdir -p dir; mysql -p db; echo $PWD npm_config_registry_url`,
	`sort --key=2; ssh -i key host; [ "$token" == x ]; git clone git@example.org:a/b`,
}

func marked(text string) (plain, masked string) {
	for i, part := range strings.Split(strings.ReplaceAll(text, "»", "«"), "«") {
		if plain += part; i%2 == 1 {
			part = logged.Masked
		}
		masked += part
	}
	return plain, masked
}

func TestSecretsAreMaskedAndNothingElse(t *testing.T) {
	for _, command := range commands {
		plain, want := marked(command)
		c := newCleaner()
		if got := c.Text(plain); got != want || c.Altered != (plain != want) {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestWords(t *testing.T) {
	for _, command := range []string{
		"tool|--token|«a b»|--verbose", "tool|--password|--verbose", "curl|-H|Authorization: Basic «YTpi»|-u|a:«b c»|x",
		"env|DB_PASSWORD=«a b;c»|make", "bash|-c|TOKEN=«a» make; curl -H 'Cookie: «a; b»' x", "mysql|-p«x»|db", "git|commit|-m||it's",
		"bash|-c|curl -H Authorization:«abc» x; rm y",
	} {
		plain, want := marked(command)
		if diff := cmp.Diff(strings.Split(want, "|"), newCleaner().Words(strings.Split(plain, "|"))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestAMaskedValueIsMaskedWhereItComesAgain(t *testing.T) {
	for command, line := range map[string]string{
		"rm --token Abc12345":                                             "delete file#/«Abc12345», file#/«Abc12345»",
		"curl --api-key Abc12345 example.org":                             "connect network#«abc12345», network#example.org",
		"curl 'THE*BROKERS OWN' 'the*brokers own'":                        "«The*Brokers Own»",
		"TOKEN=make make; cat -- --token /etc/passwd1 --token data01.csv": "run exec#make, read file#/etc/passwd1, read file#/data01.csv",
	} {
		plain, want := marked(line)
		asScript, asWords := newCleaner(), newCleaner()
		asScript.Text(command)
		asWords.Words([]string{"sh", "-c", command})
		if got := []string{asScript.Mask(plain), asWords.Mask(plain), asScript.Name(plain)}; !slices.Equal(got, []string{want, want, want}) {
			t.Errorf("after %s: got %q, want %s", command, got, want)
		}
	}
}

func TestHereDocumentsThatAreFiles(t *testing.T) {
	const patch = "*** Begin Patch\n*** Add File: a\n"
	for script, want := range map[string]string{
		"cat > a <<'EOF'\nbody\nmore\nEOF\nmake":                    "cat > a <<'EOF'\n[10 bytes]\nEOF\nmake",
		"cat <<EOF >> a\nbody $(rm x) more\nEOF":                    "cat <<EOF >> a\n[5 bytes]$(rm x)[6 bytes]\nEOF",
		"cat <<-E | sudo tee a\n\tbody\n\tE\n":                      "cat <<-E | sudo tee a\n[6 bytes]\n\tE\n",
		"apply_patch <<'E'\n" + patch + "+body\n*** End Patch\nE\n": "apply_patch <<'E'\n" + patch + "*** End Patch\nE\n",
		"{ echo; cat <<E\nbody\nE\n} > a":                           "{ echo; cat <<E\n[5 bytes]\nE\n} > a",
		"(true && cat <<E\nbody\nE\n) >> a":                         "(true && cat <<E\n[5 bytes]\nE\n) >> a",
		"cat <<E | envsubst | sed s/a/b/ > a\nbody\nE":              "cat <<E | envsubst | sed s/a/b/ > a\n[5 bytes]\nE",
		"sudo -u web tee a <<E\nbody\nE":                            "sudo -u web tee a <<E\n[5 bytes]\nE",
		"bash -c 'cat > a <<E\nbody\nE'":                            "bash -c 'cat > a <<E\n[5 bytes]\nE'",
		"ssh h \"cat > a <<'E'\nbody\nE\"":                          "ssh h \"cat > a <<'E'\n[5 bytes]\nE\"",
		"sh -c \"cat > a <<E\n\\$(rm x)\nE\"":                       "",
		"{ sh <<E\nrm x\nE\n} > a":                                  "",
		"cat <<E | sh | tee a\nrm x\nE":                             "",
		"cat <<E > >(sh)\nrm x\nE":                                  "",
		"bash <<'EOF'\nrm x\nEOF":                                   "",
		"cat <<'EOF' | sh\nrm x\nEOF":                               "",
		"cat > a <<EOF\nEOF":                                        "",
	} {
		if want == "" {
			want = script
		}
		if got := newCleaner().Text(script); got != want {
			t.Errorf("\n got %q\nwant %q", got, want)
		}
	}
}

func cleaned(t testing.TB, c *Cleaner, tool, args string) string {
	var members map[string]json.RawMessage
	if err := json.Unmarshal([]byte(args), &members); err != nil {
		t.Fatal(err)
	}
	return string(encode(c.Args(nil, tool, members)))
}

func TestArguments(t *testing.T) {
	for _, c := range []struct{ tool, args, want string }{
		{"Write", `{"file_path":"a","content":"body"}`, `{"content":"[4 bytes]","file_path":"a"}`},
		{"Edit", `{"file_path":"a","old_string":"","new_string":"b","replace_all":true}`, `{"file_path":"a","new_string":"[1 bytes]","old_string":"","replace_all":true}`},
		{"mcp__fs__edit_file", `{"path":"a","edits":[{"oldText":"x","newText":"yy"}]}`, `{"edits":[{"newText":"[2 bytes]","oldText":"[1 bytes]"}],"path":"a"}`},
		{"apply_patch", `{"command":["apply_patch","*** Begin Patch\n*** Add File: a\n+b\n*** End Patch"]}`, `{"command":["apply_patch","*** Begin Patch\n*** Add File: a\n*** End Patch"]}`},
		{"push_files", `{"files":[{"path":"a","content":"body"}]}`, `{"files":[{"content":"[4 bytes]","path":"a"}]}`},
		{"shell", `{"command":["tool","--token","abc"]}`, `{"command":["tool","--token","REDACTED"]}`},
		{"pay", `{"amount":1.50,"apiKey":"k","password":1234,"to":"a&b"}`, `{"amount":1.50,"apiKey":"REDACTED","password":"REDACTED","to":"a&b"}`},
		{"get", `{"headers":{"Authorization":"x"},"env":[{"name":"TOKEN","value":"x"}]}`, `{"env":[{"name":"TOKEN","value":"REDACTED"}],"headers":{"Authorization":"REDACTED"}}`},
	} {
		if got := cleaned(t, newCleaner(), c.tool, c.args); got != c.want {
			t.Errorf("\n got %s\nwant %s", got, c.want)
		}
	}
}

func TestNoBuiltInToolLeavesAFileInTheLog(t *testing.T) {
	// These are the arguments of tools that write which hold no part of a file.
	others := []string{"cell_id", "cell_type", "edit_mode", "instruction", "replace_all", "replaceAll", "dryRun", "insert_line", "allow_multiple", "expected_replacements", "edits"}
	checked := 0
	for _, h := range harness.Hooked() {
		for _, tool := range h.ToolNames() {
			for _, e := range harness.Effects(tool) {
				names := slices.Concat(e.Text, e.Replaced)
				if e.Does == harness.Nothing {
					names = e.Args
				}
				for _, name := range names {
					if !slices.Contains(harness.Classes(tool), string(harness.Write)) || slices.Contains(others, name) {
						continue
					}
					if checked++; strings.Contains(cleaned(t, newCleaner(), tool, `{"`+name+`":"private"}`), "private") {
						t.Errorf("%s keeps its %s", tool, name)
					}
				}
			}
		}
	}
	if checked < 10 {
		t.Errorf("only %d arguments were checked", checked)
	}
}

func TestALargeCallIsCutButKeepsItsSubject(t *testing.T) {
	c, filler := newCleaner(), strings.Repeat(`"`+strings.Repeat("x", 1000)+`",1,`, 500)
	got := cleaned(t, c, "Bash", `{"a":[`+filler+`1],"command":"git push"}`)
	if len(got) > 2*MaxCall || !c.Incomplete || !strings.Contains(got, `"command":"git push"`) {
		t.Errorf("got %d bytes, incomplete: %t", len(got), c.Incomplete)
	}
}

// programsOf counts the commands in a script, and is -1 if it does not parse.
func programsOf(script string) (count int) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return -1
	}
	for node := range syntax.Preorder(file) {
		if _, ok := node.(*syntax.CallExpr); ok {
			count++
		}
	}
	return count
}

func TestAMaskHidesNoCommand(t *testing.T) {
	for _, script := range append([]string{
		`echo token='; rm x; echo '; rm y`, `echo \' token=" ; rm x; " ; rm y`, "# it's\necho token=\"$(rm x)\"; echo 'y'",
		`echo https://a:b;rm${IFS}x;@c`, `echo https://a:b&rm&@c`, "# \"\necho Cookie: a; rm x", "echo -----BEGIN PRIVATE KEY-----\nrm -r x\necho -----END",
	}, commands...) {
		plain, _ := marked(script)
		if got := newCleaner().Text(plain); programsOf(got) != programsOf(plain) {
			t.Errorf("%q became %q", plain, got)
		}
	}
}

func FuzzClean(f *testing.F) {
	for _, command := range commands {
		plain, _ := marked(command)
		f.Add(plain)
	}
	f.Add("cat > a <<E\n$x\nE")
	f.Fuzz(func(t *testing.T, text string) {
		c := newCleaner()
		if got := c.Text(text); !c.Altered && got != text {
			t.Errorf("%q became %q, and is said to be whole", text, got)
		}
		words := strings.Split(text, " ")
		if got := c.Words(words); len(got) != len(words) && !c.Incomplete {
			t.Errorf("%q became %q", words, got)
		}
		var args map[string]json.RawMessage
		if json.Unmarshal([]byte(text), &args) == nil && !json.Valid(encode(c.Args(nil, "Edit", args))) {
			t.Errorf("%s is no longer JSON", text)
		}
	})
}
