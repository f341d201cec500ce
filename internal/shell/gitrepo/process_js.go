package gitrepo

import (
	"errors"
	"os"
	"strings"
	"syscall/js"
	"time"
)

func findProgram(path string) (string, bool) {
	info, err := os.Stat(path)
	return path, err == nil && !info.IsDir() && info.Mode()&0o111 != 0
}

// output has the npm package run the program, since WebAssembly can start none.
func output(deadline time.Time, dir string, env []string, program string, args []string) ([]byte, error) {
	// No word or variable can hold a NUL, so it can stand between them.
	words := append([]string{program}, args...)
	if strings.Contains(strings.Join(words, ""), "\x00") {
		return nil, errors.New("a word holds a NUL")
	}
	ran := js.Global().Call("runProgram", strings.Join(words, "\x00"), dir, strings.Join(env, "\x00"), time.Until(deadline).Milliseconds())
	if failure := ran.Get("failure"); failure.Truthy() {
		return nil, errors.New(failure.String())
	}
	if !ran.Get("succeeded").Bool() {
		return nil, ErrRefused
	}
	out := make([]byte, ran.Get("output").Length())
	js.CopyBytesToGo(out, ran.Get("output"))
	return out, nil
}
