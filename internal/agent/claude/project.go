package claude

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// projectSettings is what a project's own files would have Claude Code do.
type projectSettings struct {
	steering  []string // the variables it sets for which steersShell holds
	programs  []string // where it names something to run outside the sandbox
	deny, ask []string // its rules that tighten
}

func readProject(s project.Dirs, files []settings.File) (projectSettings, error) {
	var p projectSettings
	for _, file := range files {
		if file.Scope != policy.ScopeProject || filepath.Base(filepath.Dir(file.Path)) != ".claude" {
			continue
		}
		o, err := readObject(file.Path)
		if err != nil {
			return p, err
		}
		name, _ := filepath.Rel(s.Project, file.Path) // both are absolute
		p.add(name, o, s.Project)
	}
	for dir := s.Project; !policy.Within(s.Home, dir); dir = filepath.Dir(dir) {
		path := filepath.Join(dir, ".mcp.json")
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > int64(len("{}\n")) {
			name, _ := filepath.Rel(s.Project, path)
			p.programs = append(p.programs, "servers in "+name)
		}
	}
	return p, nil
}

func (p *projectSettings) add(file string, o object, anchor string) {
	for _, key := range slices.Sorted(maps.Keys(o)) {
		if namesProgram(key) && !slices.Contains([]string{"{}", "[]", "null", `""`}, string(o[key])) {
			p.programs = append(p.programs, key+" in "+file)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(envOf(o))) {
		switch {
		case steersShell(name):
			p.steering = append(p.steering, name)
		case steersHelpers(name):
			p.programs = append(p.programs, "env."+name+" in "+file)
		}
	}
	// Lists of the wrong type have stopped the launch before this.
	deny, _ := rulesOf(o, "deny", anchor)
	ask, _ := rulesOf(o, "ask", anchor)
	p.deny, p.ask = append(p.deny, deny...), append(p.ask, ask...)
}

func namesProgram(key string) bool {
	switch key {
	case "hooks", "statusLine", "subagentStatusLine", "fileSuggestion", "enabledPlugins", "awsCredentialExport":
		return true
	}
	return strings.HasSuffix(key, "Helper") || strings.HasSuffix(key, "AuthRefresh")
}

// folderTrusted reports whether the user has accepted Claude Code's own
// question about the project, or about a folder above it.
func folderTrusted(s project.Dirs, config string) bool {
	var record struct {
		Projects map[string]struct {
			Accepted bool `json:"hasTrustDialogAccepted"`
		} `json:"projects"`
	}
	data, err := os.ReadFile(accountFile(s, config))
	if err != nil || json.Unmarshal(data, &record) != nil {
		return false
	}
	for dir, entry := range record.Projects {
		if entry.Accepted && filepath.IsAbs(dir) && policy.Within(s.Project, dir) {
			return true
		}
	}
	return false
}

// accountFile is where Claude Code keeps its account and the answers to its questions.
func accountFile(s project.Dirs, config string) string {
	if s.Getenv("CLAUDE_CONFIG_DIR") == "" {
		config = s.Home
	}
	return filepath.Join(config, ".claude.json")
}
