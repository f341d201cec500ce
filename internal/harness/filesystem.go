package harness

import "strings"

// filesystemServer is the MCP project's own server for files.
var filesystemServer = Harness{
	Name:   "mcp-filesystem",
	Server: "filesystem",
	Tools: []Tool{
		{names{"read_file", "read_text_file", "read_media_file", "get_file_info"}, Read, []Effect{{Does: Reads, Args: names{"path"}}, harmless("head", "tail")}},
		{names{"read_multiple_files"}, Read, []Effect{{Does: Reads, Args: names{"paths"}, List: true}}},
		{names{"list_directory", "list_directory_with_sizes"}, Read, []Effect{
			{Does: Lists, Args: names{"path", "dir_path", "file_path", "target_directory"}}, harmless("sortBy"),
		}},
		{names{"directory_tree"}, Read, []Effect{{Does: ListsTree, Args: names{"path"}}, harmless("excludePatterns")}},
		{names{"search_files"}, Read, []Effect{{Does: FindsNames, Args: names{"pattern"}, Folders: names{"path"}}, harmless("excludePatterns")}},
		{names{"write_file"}, Write, []Effect{{Does: Writes, Args: names{"path"}}, harmless("content")}},
		{names{"edit_file"}, Write, []Effect{{Does: Edits, Args: names{"path", "file_path"}}, harmless("edits", "dryRun")}},
		{names{"create_directory"}, Write, []Effect{{Does: MakesFolder, Args: names{"path"}}}},
		{names{"move_file"}, Write, []Effect{{Does: Moves, Args: names{"source"}, To: names{"destination"}}}},
		{names{"list_allowed_directories"}, Bookkeeping, nil},
	},
}

// IsFilesystemTool says whether the filesystem server has a tool of this name.
func IsFilesystemTool(name string) bool { return filesystemServer.tool(name) != nil }

// BuiltIn returns the name under which a tool's arguments are known here. That
// is the name itself, but for the tools of an MCP server whose name holds
// "filesystem", which lose the prefix that a harness or a proxy gave them.
func BuiltIn(tool string) string {
	if strings.Contains(strings.ToLower(tool), filesystemServer.Server) {
		if name, ok := FilesystemTool(tool); ok {
			return name
		}
	}
	return tool
}

// FilesystemTool returns the tool of the filesystem server that an MCP tool is
// named like, behind the prefix of a harness or a gateway.
func FilesystemTool(tool string) (string, bool) {
	behindGateway := strings.Contains(tool, "__")
	for _, t := range filesystemServer.Tools {
		for _, name := range t.Names {
			if !strings.HasSuffix(tool, name) {
				continue
			}
			if MaySpell(tool, name) || (behindGateway && strings.HasSuffix(tool, "_"+name)) {
				return name, true
			}
		}
	}
	return "", false
}
