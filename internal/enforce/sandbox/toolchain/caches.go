package toolchain

// placeCaches points each tool at the project's own cache.
func (f *finder) placeCaches() {
	if f.Cache == "" {
		return
	}
	f.env["XDG_CACHE_HOME"] = f.Cache + "/xdg"
	f.env["GOMODCACHE"] = f.Cache + "/go-mod"
	f.env["npm_config_cache"] = f.Cache + "/npm"
}
