package starter

// An ecosystem is a language or a build tool, known by the files that it leaves.
type ecosystem struct{ name, pack, markers string }

var ecosystems = [...]ecosystem{
	{"Go", "go", "go.mod go.work"},
	{"JavaScript", "node", "package.json"},
	{"Rust", "rust", "Cargo.toml"},
	{"Python", "python", "pyproject.toml setup.py setup.cfg requirements*.txt Pipfile"},
	{"Maven", "jvm", "pom.xml"},
	{"Gradle", "jvm", "build.gradle build.gradle.kts settings.gradle settings.gradle.kts"},
	{"Ruby", "ruby", "Gemfile *.gemspec"},
	{"PHP", "php", "composer.json"},
	{".NET", "dotnet", "*.sln *.csproj *.fsproj"},
	{"CMake", "tasks", "CMakeLists.txt"},
	{"Make", "tasks", "Makefile makefile GNUmakefile"},
	{"just", "tasks", "justfile Justfile .justfile"},
	{"Task", "tasks", "Taskfile.yml Taskfile.yaml"},
	{"mise", "tasks", "mise.toml .mise.toml"},
}
