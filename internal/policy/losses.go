package policy

import (
	"reflect"
	"slices"
)

// Loss is a right that one policy gives and a later one does not.
type Loss struct {
	Text string // as a clause
	Path string // if it is about one
	Read bool   // the path cannot even be read

	// FoundOnDisk means that no setting has changed. A built-in rule has followed the
	// files, as when a repository has been made.
	FoundOnDisk bool
}

// Losses lists what a process that started under before could do, and should not
// under after. Hosts are left out, since the proxy judges each connection anew.
func Losses(before, after *Policy) []Loss {
	var losses []Loss
	note := func(lost bool, setting string) {
		if lost {
			losses = append(losses, Loss{Text: setting + " has become stricter"})
		}
	}
	off := func(before, after Setting[bool]) bool { return before.Value && !after.Value }
	b, a := before.Network, after.Network
	note(off(b.LocalBinding, a.LocalBinding), "allowLocalBinding")
	note(off(b.AllUnixSockets, a.AllUnixSockets), "allowAllUnixSockets")
	note(len(dropped(b.UnixSockets, a.UnixSockets, PathRule.String)) > 0, "allowUnixSockets")
	note(off(before.Engine.NestedUserNamespaces, after.Engine.NestedUserNamespaces), "allowNestedUserNamespaces")
	note(dropsEntry(before.Engine.Devices, after.Engine.Devices), "the list of devices")
	note(dropsEntry(before.Env.Pass, after.Env.Pass) || dropsEntry(after.Env.Withhold, before.Env.Withhold), "the list of variables to pass")
	note(dropsEntry(before.MacOS.MachLookup, after.MacOS.MachLookup), "allowMachLookup")
	note(off(before.MacOS.AppleEvents, after.MacOS.AppleEvents), "allowAppleEvents")
	note(off(before.MacOS.SystemVIPC, after.MacOS.SystemVIPC), "allowSystemVIPC")
	note(off(before.MacOS.Trustd, after.MacOS.Trustd), "enableWeakerNetworkIsolation")
	if reflect.DeepEqual(before.Files, after.Files) {
		return losses
	}
	return slices.Concat(losses, patternLosses(before.Files, after.Files), pathLosses(before.Files, after.Files))
}

// dropped returns the items of before that after lacks.
func dropped[T Entry | PathRule](before, after []T, key func(T) string) []T {
	kept := map[string]bool{}
	for _, item := range after {
		kept[key(item)] = true
	}
	return slices.DeleteFunc(slices.Clone(before), func(item T) bool { return kept[key(item)] })
}

func dropsEntry(before, after []Entry) bool {
	return len(dropped(before, after, func(e Entry) string { return e.Value })) > 0
}

// patternLosses counts every change to a pattern of the user's, since it is not
// known what that will match.
func patternLosses(before, after Files) (losses []Loss) {
	note := func(rules []PathRule, what string) {
		for _, r := range rules {
			if r.Glob != "" && r.Source.Scope != ScopeBuiltIn {
				losses = append(losses, Loss{Text: r.String() + what})
			}
		}
	}
	note(dropped(after.DenyRead, before.DenyRead, PathRule.String), " is now hidden")
	note(dropped(after.DenyWrite, before.DenyWrite, PathRule.String), " is now read-only")
	note(dropped(before.AllowRead, after.AllowRead, PathRule.String), " is no longer readable")
	note(dropped(before.AllowWrite, after.AllowWrite, PathRule.String), " is no longer writable")
	return losses
}

// pathLosses compares the answers at each path where one of them can change.
func pathLosses(before, after Files) (losses []Loss) {
	var points []string
	for _, f := range [...]Files{before, after} {
		for _, r := range slices.Concat(f.AllowWrite, f.DenyWrite, f.AllowRead, f.DenyRead, f.Protect, f.Unprotect) {
			points = append(points, r.Base)
		}
	}
	slices.Sort(points)
	revoked := dropped(slices.Concat(before.AllowWrite, before.AllowRead), slices.Concat(after.AllowWrite, after.AllowRead), PathRule.String)
	was, is := NewMatcher(before, false), NewMatcher(after, false)
	for _, p := range slices.Compact(points) {
		loss := Loss{Path: p, Text: p + " is now hidden", Read: true}
		v := is.Read(p)
		if v.Allowed() || !was.Read(p).Allowed() {
			if v = is.Write(p); v.Allowed() || !was.Write(p).Allowed() {
				continue
			}
			loss.Text, loss.Read = p+" is no longer writable", false
		}
		followsFiles := v.Rule != nil && (v.Rule.Found || v.Rule.Source.Scope == ScopeBuiltIn)
		loss.FoundOnDisk = followsFiles && !slices.ContainsFunc(revoked, func(r PathRule) bool { return r.Source.Scope != ScopeBuiltIn && Within(p, r.Base) })
		losses = append(losses, loss)
	}
	return losses
}

// SameRules reports whether a and b say the same, wherever each is written.
func SameRules[T Inspect | Credentials](a, b T) bool {
	return sameButSources(reflect.ValueOf(a), reflect.ValueOf(b))
}

func sameButSources(a, b reflect.Value) bool {
	var count int
	var part func(reflect.Value, int) reflect.Value
	switch kind := a.Kind(); {
	case a.Type() == reflect.TypeFor[Source]():
		return true
	case kind == reflect.Struct:
		count, part = a.NumField(), reflect.Value.Field
	case kind == reflect.Slice && a.Len() == b.Len():
		count, part = a.Len(), reflect.Value.Index
	case kind == reflect.Pointer && !a.IsNil() && !b.IsNil():
		return sameButSources(a.Elem(), b.Elem())
	default:
		return reflect.DeepEqual(a.Interface(), b.Interface())
	}
	for i := range count {
		if !sameButSources(part(a, i), part(b, i)) {
			return false
		}
	}
	return true
}
