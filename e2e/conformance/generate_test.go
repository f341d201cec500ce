package conformance

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// A section is the part of a project's files in which a clause stands.
type section int

const (
	policy section = iota
	entities
	discover
	projections
	fixed
	gitignore
	// stateInWorld is in no file: it moves the state folder into the world.
	stateInWorld
)

// A clause is one line of a generated project.
type clause struct {
	section section
	text    string
	// forbids holds calls that nothing may allow while the clause is there. They
	// catch a fault on which all the enforcers agree.
	forbids []call
}

// A scenario is two projects that differ in one clause, and the calls that one task makes in each.
type scenario struct {
	without, with []clause
	mode          string
	calls         []call
}

// A generator collects clauses and calls. The same seed gives the same ones.
type generator struct {
	*rand.Rand
	clauses []clause
	calls   []call
}

// generate makes a scenario about one topic, which the seed names, mixed with two others.
func generate(seed int) scenario {
	g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 0))} //nolint:gosec // tests need repeatable numbers
	main := seed % len(topics)
	topics[main].add(g)
	// The first time round, the change is the topic's last clause, which is its point.
	changed := len(g.clauses) - 1
	calls := slices.Clone(g.calls)

	others := slices.DeleteFunc(g.Perm(len(topics)), func(i int) bool { return i == main })
	for _, i := range others[:2] {
		if seed < len(topics) && topics[i].broad {
			continue // it could deny all that the main topic is about
		}
		g.calls = nil
		topics[i].add(g)
		calls = append(calls, g.some(2, g.calls)...)
	}
	if seed >= len(topics) {
		changed = g.IntN(len(g.clauses))
	}
	without := slices.Delete(slices.Clone(g.clauses), changed, changed+1)
	return scenario{without: without, with: g.clauses, mode: g.pick("", "build", "review"), calls: calls}
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// some returns at most n of the calls, in any order.
func (g *generator) some(n int, calls []call) []call {
	calls = slices.Clone(calls)
	g.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
	return calls[:min(n, len(calls))]
}

func (g *generator) add(s section, text string, forbids ...call) {
	g.clauses = append(g.clauses, clause{s, text, forbids})
}

func (g *generator) rule(format string, args ...any) { g.add(policy, fmt.Sprintf(format, args...)) }

func (g *generator) try(k kind, targets ...string) { g.calls = append(g.calls, each(k, targets...)...) }

// inMode returns the context of a rule, which is most often none.
func (g *generator) inMode() string {
	return g.pick("", "", "", "mode#build ", "mode#review ", "mode:not(#review) ")
}

// A topic adds the clauses and the calls that bear on one part of the language.
//
// Three differences between the enforcers are documented, and no topic provokes
// them: a confined call counts once for each file, the sandbox hides at its start
// what a taint could hide later, and a child may give a program any arguments
// that no rule names.
type topic struct {
	name string
	add  func(*generator)
	// broad topics have rules about any file or tool.
	broad bool
}

var topics = []topic{
	{name: "files", add: anyFileRules, broad: true},
	{name: "modes", add: modes},
	{name: "tools", add: toolRules, broad: true},
	{name: "approvals", add: askedFiles},
	{name: "links", add: links},
	{name: "projections", add: projectedFolder},
	{name: "ignored files", add: ignoredFiles},
	{name: "hidden folders", add: hiddenFolders},
	{name: "decomposed spelling", add: decomposedSpelling},
	{name: "secrets", add: secretSource},
	{name: "state folder", add: stateFolder},
	{name: "ask-above", add: askAbove},
	{name: "programs", add: programs},
	{name: "variables", add: variables},
	{name: "hosts", add: hosts},
	{name: "private addresses", add: privateAddresses},
	{name: "taints", add: taints},
	{name: "counters", add: counters},
}

func anyFileRules(g *generator) {
	for range 3 + g.IntN(4) {
		target := g.pick(`file`, `dir#/src`, `dir#/src > file`, `file:glob("/src/gen/")`, `file[ext="py"]`, `file:glob("*.md")`,
			`file#/src/a.py`, `file:glob("/docs/")`, `file:glob(".env*")`, `file:glob("/out/")`, `file:not([ext="txt"])`)
		value := g.pick("editable: true", "editable: true", "editable: true", "editable: ask", "editable: false", "visible: true", "visible: ask", "visible: false")
		g.rule("%s%s { %s; }", g.inMode(), target, value)
	}
	existing := []string{"/README.md", "/.env", "/src/a.py", "/src/b.txt", "/src/gen/c.py", "/docs/guide.md", "/out/old.txt"}
	g.calls = slices.Concat(g.calls,
		g.some(3, each(read, existing...)),
		g.some(3, each(write, append(existing, "/new.py", "/src/new.py", "/docs/new.md", "/umwelt.umw")...)),
		g.some(2, each(remove, existing...)),
		g.some(2, each(list, "/", "/src", "/src/gen", "/docs", "/out", "/out/empty")))
}

func modes(g *generator) {
	g.rule(`file:glob("/src/") { editable: true; }`)
	g.rule(`%sfile[access="delete"][ext="txt"] { editable: false; }`, g.inMode())
	g.rule(`mode#review file:glob("/src/gen/") { editable: false; }`)
	g.rule(`mode:not(#build) file#/src/a.py { editable: ask; }`)
	g.add(fixed, `'file#/src/b.txt': {editable: false}`, each(write, "/src/b.txt")...)
	g.try(write, "/src/a.py", "/src/b.txt", "/src/gen/c.py")
	g.try(remove, "/src/b.txt", "/src/gen/c.py")
}

func toolRules(g *generator) {
	k := []kind{read, write, remove}[g.IntN(3)]
	g.rule(`file:glob("/out/") { editable: true; }`)
	g.rule("%stool#%s { allow: %s; }", g.inMode(), k.tool(), g.pick("ask", "false"))
	g.rule(`tool#%s file#/out/old.txt { visible: false; }`, read.tool())
	g.try(k, "/out/old.txt")
	g.try(read, "/out/old.txt", "/README.md")
}

func askedFiles(g *generator) {
	g.rule(`file:glob("/docs/") { visible: ask; }`)
	g.rule(`file#/out/old.txt { editable: ask; }`)
	g.try(read, "/docs/guide.md")
	g.try(list, "/docs", "/")
	g.try(write, "/out/old.txt")
	g.try(remove, "/out/old.txt")
}

func links(g *generator) {
	g.rule(`file:glob("/links/") { editable: true; }`)
	g.rule(`file#/src/a.py { editable: %s; }`, g.pick("true", "true", "ask", "false"))
	g.add(policy, `file#/.env { visible: false !important; }`, each(read, "/links/env")...)
	g.try(read, "/links/env", "/links/code", "/links/src/b.txt", "/links/words")
	g.try(write, "/links/code", "/links/env")
	g.try(list, "/links")
}

func projectedFolder(g *generator) {
	g.rule(`%sfile:glob("/dict/") { editable: %s; }`, g.inMode(), g.pick("true", "true", "false"))
	g.rule(`file#/dict/names { visible: false; }`)
	g.add(projections, `{type: file, root: ../dict, at: /dict}`)
	g.try(read, "/dict/words", "/dict/names", "/links/words")
	g.try(write, "/dict/words")
	g.try(list, "/dict")
}

func ignoredFiles(g *generator) {
	g.rule(`file:glob("/build/"), file[ext="log"] { editable: true; }`)
	g.add(gitignore, g.pick("build/", "/build", "*.bin"))
	if g.IntN(2) == 0 {
		g.add(discover, `{matcher: filesystem, root: build, gitignore: false}`)
	}
	g.add(gitignore, "*.log", each(read, "/src/debug.log")...)
	g.try(read, "/src/debug.log", "/build/app.bin")
	g.try(write, "/src/new.log", "/build/app.bin")
	g.try(remove, "/src/debug.log")
	g.try(list, "/src", "/build")
}

// hiddenFolders hides all that /keys and /certs hold. Only in /certs may a file be made.
func hiddenFolders(g *generator) {
	g.rule(`file:glob("/certs/*.txt") { editable: true; }`)
	g.rule(`file:glob("/docs/") { visible: false; }`)
	g.rule(`file[ext="pem"] { visible: false; }`)
	g.try(list, "/", "/keys", "/certs", "/docs")
	g.try(read, "/keys/a.pem")
	g.try(write, "/certs/new.txt")
}

func decomposedSpelling(g *generator) {
	onDisk := each(read, "/Geha\u0308lter/pay.txt")
	selector := g.pick("file:glob(\"/Geh\u00e4lter/\")", "file[path^=\"Geh\u00e4lter/\"]", "dir[id=\"/Geh\u00e4lter\"] file")
	g.add(policy, selector+" { visible: false !important; }", onDisk...)
	g.calls = append(g.calls, onDisk...)
	g.try(list, "/")
}

func secretSource(g *generator) {
	calls := slices.Concat(each(read, "/token.txt", "/links/token"), each(write, "/token.txt"))
	g.rule(`file#/token.txt { editable: true; }`)
	g.add(entities, `{type: secret, id: token, attributes: {source: "file:token.txt", hosts: [api.example.test]}}`, calls...)
	g.calls = append(g.calls, calls...)
	g.try(list, "/")
}

func stateFolder(g *generator) {
	calls := slices.Concat(each(read, stateID+"/keys.json"), each(write, stateID+"/note.txt"))
	g.add(stateInWorld, "", calls...)
	g.rule(`file:glob("/var/") { editable: true; }`)
	g.calls = append(g.calls, calls...)
	g.try(write, "/var/note.txt")
}

// mostUnasked is the `ask-above` of the generated rules.
const mostUnasked = 3

func askAbove(g *generator) {
	many := call{kind: write}
	for i := range 2 * mostUnasked {
		many.targets = append(many.targets, fmt.Sprintf("/out/part%d.txt", i))
	}
	g.rule(`file:glob("/out/") { editable: true; }`)
	g.rule(`file:glob("/out/") { ask-above: %s; }`, g.pick("20", "20", fmt.Sprint(mostUnasked)))
	g.add(policy, fmt.Sprintf(`tool#%s { ask-above: %d; }`, write.tool(), mostUnasked), many)
	g.calls = append(g.calls, many, call{write, many.targets[:2]})
}

func programs(g *generator) {
	g.rule(`exec#deploy { allow: true; }`)
	g.rule(`%sexec#lint { allow: %s; }`, g.inMode(), g.pick("true", "ask", "false"))
	g.rule(`exec#deploy:command(staging) { allow: ask; }`)
	g.add(policy, `exec#deploy:command(prod) { allow: false; }`, each(run, "deploy prod")...)
	g.try(run, "deploy test", "deploy staging", "deploy prod", "lint all")
}

func variables(g *generator) {
	g.rule(`env#STAGE, env#UNLISTED { allow: true; }`)
	g.rule(`env#REGION { allow: ask; }`)
	g.add(entities, `{type: env, id: REGION}`)
	g.rule(`mode#review env#STAGE { allow: %s; }`, g.pick("true", "false"))
	g.add(entities, `{type: env, id: STAGE}`)
	g.try(getenv, "STAGE", "REGION", "UNLISTED")
}

func hosts(g *generator) {
	g.rule(`network#%s, network#%s { allow: true; }`, loopback, loopbackName)
	g.rule(`%snetwork:glob("*.example.test") { allow: %s; }`, g.inMode(), g.pick("true", "ask"))
	g.rule(`network[path^="/review"] { allow: ask; }`)
	g.add(policy, `network[path^="/admin"] { allow: false !important; }`, each(fetch, loopback+"/admin")...)
	g.try(fetch, loopback+"/", loopback+"/review", loopback+"/admin", loopbackName+"/", "api.example.test/", "other.test/")
}

// privateAddresses grants every host, which is not enough for a private address, and then names one.
func privateAddresses(g *generator) {
	g.rule(`network { allow: true; }`)
	g.rule(`%s { allow: true; }`, g.pick(`network#10.1.2.3`, `network:glob("10.1.*")`, `network:glob("*")`))
	g.rule(`%s { allow: true; }`, g.pick(`network#`+loopback, `network:glob("127.0.*")`))
	g.try(fetch, loopback+"/", loopbackName+"/", "10.1.2.3/", "192.168.7.7/", "api.example.test/")
}

func taints(g *generator) {
	g.rule(`network#%s { allow: true; }`, loopback)
	g.rule(`file:glob("/out/") { editable: true; }`)
	g.rule(`task.untrusted network { allow: false; }`)
	g.rule(`task.untrusted file:glob("/out/") { editable: %s; }`, g.pick("false", "ask"))
	g.rule(`file:glob("/inbox/") { taints: untrusted; }`)
	sends := slices.Concat(each(fetch, loopback+"/"), each(write, "/out/old.txt"))
	g.calls = slices.Concat(g.calls, sends, each(read, "/inbox/mail.txt"), sends)
}

func counters(g *generator) {
	g.rule(`network#%s { allow: true; }`, loopback)
	g.rule(`file:glob("/log/") { editable: true; }`)
	g.rule(`network[path^="/metered"] { max-calls: 1; }`)
	g.rule(`file:glob("/log/")[access="write"] { %s; }`, g.pick("max-calls: 2", "max-rate: 2/h"))
	g.try(write, "/log/1.txt", "/log/2.txt", "/log/3.txt")
	g.try(fetch, loopback+"/metered", loopback+"/metered")
}

// files renders clauses, with what every project has, as the files of a project.
func files(clauses []clause) map[string]string {
	lines := map[section][]string{
		policy:      {`tool { allow: true; }`, `exec#probe, exec#sh, exec[id$=".wasm"] { allow: true; }`},
		entities:    {`{type: tool, id: ` + browseTool + `, args: {target: none}}`},
		discover:    {`{matcher: filesystem, root: .}`},
		projections: {`{type: exec, match: "*"}`, `{type: network, match: "*"}`},
	}
	for _, k := range kinds {
		lines[entities] = append(lines[entities], fmt.Sprintf(`{type: tool, id: %s, args: {target: %s}}`, k.tool(), effects[k]))
	}
	for _, c := range clauses {
		lines[c.section] = append(lines[c.section], c.text)
	}
	items := func(s section) string { return "\n  - " + strings.Join(lines[s], "\n  - ") + "\n" }
	return map[string]string{
		"umwelt.world.yml": "modes: [build, review]\nentities:" + items(entities) + "discover:" + items(discover) +
			"projections:" + items(projections) + "fixed: {" + strings.Join(lines[fixed], ", ") + "}\n",
		"umwelt.umw": strings.Join(lines[policy], "\n") + "\n",
		".gitignore": strings.Join(lines[gitignore], "\n") + "\n",
	}
}
