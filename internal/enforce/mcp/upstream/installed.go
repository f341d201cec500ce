package upstream

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// installed returns the code that a server cannot start without: its program and
// script, the node_modules or Python environment that holds them, and the lib
// beside a program's bin. A folder that holds the world's root is not code.
func installed(argv []string, root string) (paths []string) {
	programs, files := argv[:1:1], argv[:1:1]
	if script := scriptOf(argv); script != "" {
		files = append(files, script)
	}
	if filepath.Base(argv[0]) == "npx" {
		paths = append(paths, place("node_modules"))
	}
	for _, file := range files {
		if above, _, found := strings.Cut(place(file), "/node_modules/"); found {
			paths = append(paths, above+"/node_modules")
			if node, err := exec.LookPath("node"); err == nil {
				programs = append(programs, node)
			}
		}
		paths = append(paths, place(file))
	}
	for _, program := range programs {
		// An environment's python is a link out of it, and pipx's programs are links into one.
		for _, bin := range []string{place(filepath.Dir(program)), filepath.Dir(place(program))} {
			if env := filepath.Dir(bin); isPythonEnv(env) {
				paths, programs = append(paths, env), append(programs, bin+"/python")
			}
		}
	}
	for _, program := range programs {
		if prefix, found := strings.CutSuffix(filepath.Dir(place(program)), "/bin"); found && !strings.HasPrefix(prefix+"/", root+"/") {
			paths = append(paths, place(program), place(prefix+"/lib"))
		}
	}
	paths = slices.DeleteFunc(paths, func(path string) bool {
		return path == "" || strings.HasPrefix(root+"/", path+"/") || path == "/usr/lib" || strings.HasPrefix(path, "/usr/bin/")
	})
	slices.Sort(paths)
	return slices.Compact(paths)
}

func isPythonEnv(dir string) bool { return place(dir+"/pyvenv.cfg") != "" }

// scriptOf returns a command's first operand, if that is a script.
func scriptOf(argv []string) string {
	i := slices.IndexFunc(argv[1:], func(word string) bool { return !strings.HasPrefix(word, "-") })
	if i < 0 {
		return ""
	}
	file := place(argv[1+i])
	info, err := os.Stat(file)
	code := slices.Contains(strings.Fields(".js .mjs .cjs .ts .py .rb .php .pl .sh .jar"), filepath.Ext(file)) || strings.Contains(file, "/node_modules/")
	if err != nil || !info.Mode().IsRegular() || !code {
		return ""
	}
	return file
}

// place returns the real, absolute path of what exists, and otherwise "".
func place(name string) string {
	name, err := filepath.Abs(name)
	if err == nil {
		name, err = filepath.EvalSymlinks(name)
	}
	if err != nil {
		return ""
	}
	return name
}
