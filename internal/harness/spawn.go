package harness

// SpawningTools returns the built-in tools that start a sub-agent, of all harnesses.
func SpawningTools() []string {
	return []string{"Agent", "Task", "Workflow", "invoke_agent", "spawn_agent", "task"}
}
