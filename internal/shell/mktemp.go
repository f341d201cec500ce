package shell

import (
	"path"
	"slices"
	"strconv"

	"github.com/umwelt-policy/umwelt/checker"
)

// mktemp prints a new name. A fixed one stands for it, so that its later uses can be followed.
func (c *call) mktemp() {
	template := append(slices.Clip(c.operands), literal("tmp.XXXXXXXXXX"))[0]
	// BSD's -t takes the start of the name.
	for _, prefix := range c.values("-t") {
		template = prefix.plus(literal(".XXXXXXXX"))
	}
	folder := literal(".")
	inTemp := len(c.operands) == 0 || c.has("-t", "--tmpdir")
	if inTemp {
		folder = literal("/tmp")
		if _, set := c.st.vars["TMPDIR"]; set {
			folder = c.st.get("TMPDIR")
		}
	}
	if given := c.values("-p", "--tmpdir"); len(given) > 0 {
		folder, inTemp = given[len(given)-1], false
	}
	c.named++
	name := template.plus(literal(strconv.Itoa(c.named)))
	for _, suffix := range c.values("--suffix") {
		name = name.plus(suffix)
	}
	if !isAbs(name.text) {
		name = folder.plus(literal("/")).plus(name)
	}
	p := c.place(name)
	// Whoever has put something at the fixed name must not be judged by it.
	if p.Open || c.disk.exists(p.Text) || c.strange {
		c.write(Path{Open: true})
		return
	}
	// An empty file in the system's folder changes nothing. What goes into it is judged.
	if !inTemp && !c.has("-u") {
		c.file(File{Access: checker.Write, Path: p, Folder: c.has("-d")})
	} else if c.has("-d") {
		c.note(p, true, isFolder, "")
	}
	if c.has("-d") && !c.has("-u") && c.disk.today(path.Dir(p.Text)+"/.") == isFolder {
		c.temporaries = append(c.temporaries, path.Clean(p.Text))
	}
	c.out = textStream(name.plus(literal("\n")))
}
