package checker

// Access is the kind of thing that a call does to an entity.
type Access uint8

// Read needs `visible`, Write and Delete need `editable`, and the others need
// `allow`. The zero Access is none of them, and is denied.
const (
	Read Access = iota + 1
	Write
	Delete
	Run
	Connect
	Send
	Use
)

var accessNames = [...]string{"", "read", "write", "delete", "run", "connect", "send", "use"}

// String returns the access as policies spell it.
func (a Access) String() string {
	if int(a) >= len(accessNames) {
		return ""
	}
	return accessNames[a]
}

// ParseAccess is the inverse of [Access.String].
func ParseAccess(name string) (Access, bool) {
	for a := Read; a <= Use; a++ {
		if accessNames[a] == name {
			return a, true
		}
	}
	return 0, false
}

// AccessTo returns the one access that an entity of any type but file takes.
// For a file it returns Read.
func AccessTo(entityType string) Access {
	switch entityType {
	case "file":
		return Read
	case "exec":
		return Run
	case "network":
		return Connect
	case "recipient":
		return Send
	}
	return Use
}

// Context is the situation in which a call is made. An empty name stands for
// the nameless principal, mode, tool or skill, which has no classes.
type Context struct {
	Principal, Mode, Tool, Skill string

	// Task holds the classes that the task has gained through `taints`, and
	// [Confined] if the caller runs the call in the sandbox.
	Task []string
	// Other names the entities of declared context types.
	Other []Ref

	// Args holds the tool's arguments, for `[arg-…]`. One that is left out is
	// absent if ArgsKnown is set, and unknown otherwise.
	Args      []Arg
	ArgsKnown bool

	// Enforces names the stateful properties that the caller applies itself.
	Enforces Duty
	// Admitted says that the use of Tool has been decided, and approved or
	// counted, so that only the access itself is left to judge.
	Admitted bool
}

// Confined is the class of a task whose call runs in the sandbox. Only an enforcer
// puts it in [Context.Task]; no rule can give it.
const Confined = "confined"

// PlainGitSettings is the class of a task for one write to a repository's settings, of
// which the sandbox has seen that it changes nothing that starts a program or names a host.
const PlainGitSettings = "plain-git-settings"

// IgnoresNewFolder is the class of a task for one write of a new .gitignore, of which the
// sandbox has seen that it only ignores all of a folder that the same command has made.
const IgnoresNewFolder = "ignores-new-folder"

// EnforcersClasses returns the classes of a task that only an enforcer can set.
func EnforcersClasses() []string { return []string{Confined, IgnoresNewFolder, PlainGitSettings} }

// Duty is a set of properties that one check cannot enforce. Where one applies
// and the caller has not taken it on, the verdict is at most Ask.
type Duty uint8

const (
	// Counters stands for `max-calls` and `max-rate`; see [Table.Limits].
	Counters Duty = 1 << iota
	// Taints stands for `taints`; see [Table.Taints].
	Taints
	// ProcessCaps stands for `memory`, `wall-time` and the other [PerProcess]
	// caps, which bear on every Run; see [Table.Unconfined].
	ProcessCaps
	// Sums stands for `max-sum`; see [Table.Limits] and [Arg.Amount].
	Sums

	// AllDuties is for a caller that enforces everything, or asks what one would answer.
	AllDuties = Counters | Taints | ProcessCaps | Sums
)

// Ref names an entity.
type Ref struct{ Type, ID string }

// Arg is one argument of a tool, as text. Unknown marks a value that is
// present but has no single text, such as an object.
type Arg struct {
	Name, Value string
	Unknown     bool
	// Alias is a second text that denials match and grants do not: that of a number
	// as a tool may round it. A comparison sees only Value.
	Alias string
	// Total is the sum of a list's numbers, if Value is one item of that list.
	Total string
}

// Amount returns what the argument adds to a `max-sum`.
func (a Arg) Amount() string {
	if a.Total != "" {
		return a.Total
	}
	return a.Value
}

// Request is one access. A condition that is left at its zero value is
// unknown: no grant that needs it matches, and a denial that needs it lowers
// the verdict to Ask.
type Request struct {
	Context

	Access Access
	Type   string
	// ID must be canonical: a file's is its resolved path from the world's
	// root with a leading slash; a host or an address is in lower case.
	ID string
	// Open says that ID is only the known start of the id, perhaps empty.
	// The verdict is then at most Ask.
	Open bool
	// Alias is a second name that denials match and grants do not, such as
	// the base name of a program given by its path.
	Alias string
	// IgnoreCase makes denials match every ASCII spelling of ID, for a file
	// on a disk that ignores case.
	IgnoreCase bool

	// Command describes a Run.
	Command *Command
	// Method (upper case), Scheme (lower case), Port and Path describe a Connect.
	Method, Scheme, Port, Path string
	// Resolved says that ID is an address to which a granted name led. If it is
	// private, a rule must name it, even where the world lists it.
	Resolved bool
	// Requested says that the operator's request for the task names ID.
	Requested bool
	// Own is what `:own` sees of a file. Package toolcall finds it out.
	Own Ownership
}

// Ownership says whether a file is the task's own.
type Ownership uint8

const (
	// OwnershipUnknown gets no grant that depends on `:own`.
	OwnershipUnknown Ownership = iota
	// Own says that nothing is at the path yet, or that the task created it or a folder above it.
	Own
	// NotOwn is any other file.
	NotOwn
)

// Command is what follows a program's name.
type Command struct {
	// Operands are the words that are not options or their values, for `:command()`.
	Operands []string
	// Flags are spelt singly and without values ("-r", "--force"), for `:flag()`.
	Flags []string
	// AmbiguousFlags may or may not have been meant. They match denials only.
	AmbiguousFlags []string
	// Args are all the words, for `:args()`.
	Args []string

	// These say that the list is only what is known, and that more may follow.
	MoreOperands, MoreFlags, MoreArgs bool
}
