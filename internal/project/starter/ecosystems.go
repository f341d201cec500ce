package starter

// An ecosystem is a language or a build tool, known by the files that it leaves.
type ecosystem struct {
	name    string
	markers string
	// fetched are the folders of dependencies, and built those of output. Git
	// usually ignores both, so the world has to bring them back.
	fetched, built string
	// litter has patterns for what its tools leave among the sources.
	litter string
	// commands has a line for each selector of the usual commands.
	commands string
	// env names the variables that its programs need in a sandbox.
	env string
}

var ecosystems = [...]ecosystem{
	{name: "Go", markers: "go.mod go.work", fetched: "vendor", built: "bin", litter: "cover*.out", env: "GOFLAGS GOROOT GOPATH GOMODCACHE GOTOOLCHAIN CGO_ENABLED", commands: `
exec#go:is(:command(build), :command(test), :command(vet), :command(fmt), :command(list), :command(doc), :command(version), :command(mod tidy))
exec#go:is(:command(env), :command(mod download)), exec#gofmt, exec#golangci-lint:command(run)`},
	{name: "JavaScript", markers: "package.json", fetched: "node_modules", built: "dist build coverage .next", litter: "*.tsbuildinfo", commands: `
exec:is(#npm, #pnpm, #yarn, #bun):is(:command(test), :command(ls), :command(run test), :command(run build), :command(run lint), :command(run typecheck))
exec:is(#pnpm, #yarn):is(:command(build), :command(lint), :command(typecheck))
exec:is(#tsc, #eslint, #prettier, #jest, #vitest)
exec#npx:not(:args("-*")):is(:command(tsc), :command(eslint), :command(prettier), :command(jest), :command(vitest))`},
	{name: "Rust", markers: "Cargo.toml", fetched: "vendor", built: "target", env: "CARGO_HOME RUSTUP_HOME", commands: `
exec#cargo:is(:command(build), :command(check), :command(test), :command(clippy), :command(fmt), :command(doc), :command(tree))`},
	{name: "Python", markers: "pyproject.toml setup.py requirements.txt Pipfile", fetched: ".venv venv", built: "build dist .pytest_cache .mypy_cache .ruff_cache", litter: "__pycache__/* *.egg-info/*", env: "VIRTUAL_ENV", commands: `
exec#pytest, exec#ruff, exec#mypy, exec#black
exec:is(#python, #python3):is(:args("-m pytest"), :args("-m pytest *"), :args("-m unittest"), :args("-m unittest *"))
exec:is(#uv, #poetry):is(:command(run pytest), :command(run ruff), :command(run mypy))`},
	{name: "Maven", markers: "pom.xml", built: "target", env: "JAVA_HOME", commands: `
exec:is(#mvn, [id="./mvnw"]):is(:args("compile"), :args("test"), :args("package"), :args("verify"))`},
	{name: "Gradle", markers: "build.gradle build.gradle.kts", built: "build .gradle", env: "JAVA_HOME", commands: `
exec:is(#gradle, [id="./gradlew"]):is(:args("build"), :args("test"), :args("check"))`},
	{name: "Ruby", markers: "Gemfile", fetched: "vendor/bundle", built: "coverage", commands: `
exec#bundle:is(:command(exec rspec), :command(exec rubocop), :command(exec rake test))
exec#rspec, exec#rubocop`},
	{name: "PHP", markers: "composer.json", fetched: "vendor", commands: `
exec#composer:is(:command(test), :command(validate), :command(show))
exec#phpunit, exec[id="./vendor/bin/phpunit"]`},
	{name: ".NET", markers: "*.sln *.csproj *.fsproj", built: "bin obj", env: "DOTNET_ROOT", commands: `
exec#dotnet:is(:command(build), :command(test), :command(format))`},
	{name: "CMake", markers: "CMakeLists.txt", built: "build", commands: `
exec#ctest, exec#cmake:args("--build *")`},
	{name: "Make", markers: "Makefile makefile GNUmakefile", commands: `
exec#make:is(:args(""), :args("build"), :args("test"), :args("check"), :args("lint"), :args("fmt"))`},
}
