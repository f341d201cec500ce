package diff

import (
	"maps"
	"slices"
	"strings"
)

// ServerReader reads the MCP servers in a project's settings. Pins, the sandbox and
// the secrets that the broker holds are there only for one behind `umwelt mcp`.
type ServerReader struct {
	// Names are the settings files, from a project's folder.
	Names []string
	// Read gives, for each server in one, how its proxy is started, or "" if it has none.
	Read func(path string) map[string]string
}

func (r ServerReader) reads(file string) bool {
	_, _, isSettings := HookReader{Names: r.Names}.split(file)
	return isSettings
}

func (s *survey) servers(r *Report) {
	// The keys are a file and a server's name.
	proxies := [2]map[string]string{{}, {}}
	for i, t := range s.trees {
		for _, file := range t.names {
			if !s.opts.Servers.reads(file) {
				continue
			}
			for name, proxy := range s.opts.Servers.Read(t.path(file)) {
				proxies[i][file+"\x00"+name] = proxy
			}
		}
	}
	// A server may also leave its proxy by way of another name or file.
	usesProxy := slices.ContainsFunc(slices.Collect(maps.Values(proxies[0])), func(proxy string) bool { return proxy != "" })
	for _, key := range slices.Sorted(maps.Keys(proxies[1])) {
		file, name, _ := strings.Cut(key, "\x00")
		add := func(widens bool, verb, note string) {
			r.add(widens, &Change{Verb: verb, Cause: "the MCP server " + name, Source: file, Note: note})
		}
		before, existed := proxies[0][key]
		switch after := proxies[1][key]; {
		case !existed:
			if after == "" && usesProxy {
				add(true, added, "it is not behind `umwelt mcp`")
			}
		case before == after:
		case after == "":
			add(true, changed, "it is no longer behind `umwelt mcp`")
		case before == "":
			add(false, changed, "it is now behind `umwelt mcp`")
		default:
			// Another policy, mode or program may stand behind a new command.
			add(true, changed, "its proxy was started as "+before+" and is started as "+after)
		}
	}
}
