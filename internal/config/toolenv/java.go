package toolenv

import (
	"path/filepath"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

func (b *builder) javaTemp() {
	if !b.policy.Engine.PrivateTmp.Value {
		// The JVM ignores TMPDIR, and keeps its performance counters in /tmp.
		b.jvmOption("-Djava.io.tmpdir=" + b.dirs.Temp)
		b.jvmOption("-XX:+PerfDisableSharedMem")
	}
}

// jvmOption passes an option to every JVM, which reads quotes but no escapes.
func (b *builder) jvmOption(option string) {
	if strings.ContainsAny(option, " \t\n'\"") {
		option = `"` + strings.ReplaceAll(option, `"`, `"'"'"`) + `"`
	}
	b.extend("JAVA_TOOL_OPTIONS", option)
}

const shellCharacters = " \t\n'\"\\`$*?[]{}()<>|&;"

func (b *builder) mavenOption(option string) {
	if strings.ContainsAny(option, shellCharacters) {
		b.jvmOption(option) // the mvn script has the shell split MAVEN_OPTS
	} else {
		b.extend("MAVEN_OPTS", option)
	}
}

func (b *builder) maven() {
	if b.usable(mavenRepository(b.dirs)) && b.usable(b.dirs.Dir("MAVEN_USER_HOME", ".m2")) && !b.filled("maven") {
		return
	}
	b.mavenOption("-Dmaven.repo.local=" + b.private("maven/repository"))
	b.set("MAVEN_USER_HOME", b.private("maven")) // only the wrapper reads this
	if repository := mavenRepository(b.dirs); exists(repository) && !strings.Contains(repository, ",") {
		b.mavenOption("-Dmaven.repo.local.tail=" + repository) // Maven 3.9 and later
	}
	if b.inProject("mvnw") {
		b.check(b.cache.shareWrappers("maven/wrapper/dists", filepath.Join(b.dirs.Dir("MAVEN_USER_HOME", ".m2"), "wrapper/dists")))
	}
}

func mavenRepository(s project.Dirs) string {
	settings, _ := readConfig(filepath.Join(s.Home, ".m2/settings.xml"))
	_, rest, _ := strings.Cut(stripXMLComments(string(settings)), "<localRepository>")
	dir, _, _ := strings.Cut(rest, "<")
	if dir = strings.ReplaceAll(strings.TrimSpace(dir), "${user.home}", s.Home); filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(s.Home, ".m2/repository")
}

// gradle has one home for caches and configuration, so the private home links
// to the user's configuration. Its properties are handled with the other files
// that can hold secrets.
func (b *builder) gradle(c Needs) {
	if !c.InSession {
		b.extend("GRADLE_OPTS", "-Dorg.gradle.daemon=false") // a daemon would end with the command
	}
	home := gradleHome(b.dirs)
	if b.keepsGradleHome(home) {
		return
	}
	b.set("GRADLE_USER_HOME", b.private("gradle"))
	if !exists(home) {
		return
	}
	for _, name := range [...]string{"init.d", "init.gradle", "init.gradle.kts"} {
		b.check(b.cache.share("gradle/"+name, filepath.Join(home, name)))
	}
	if exists(filepath.Join(home, "caches/modules-2")) {
		b.prefer("GRADLE_RO_DEP_CACHE", filepath.Join(home, "caches"))
	}
	if b.inProject("gradlew") {
		b.check(b.cache.shareWrappers("gradle/wrapper/dists", filepath.Join(home, "wrapper/dists")))
	}
}

func gradleHome(s project.Dirs) string { return s.Dir("GRADLE_USER_HOME", ".gradle") }

// keepsGradleHome reports whether Gradle can use the user's home. If its properties
// are hidden, it shows Prepare's copy in their place.
func (b *builder) keepsGradleHome(home string) bool {
	if !b.usable(home) || b.filled("gradle/caches", "gradle/wrapper") {
		return false
	}
	if properties, _ := b.paths.Resolve(home + "/gradle.properties"); !b.matcher().Read(properties).Allowed() {
		found := config{path: properties, redact: redactLines}.inspect(b.policy)
		if found.state != redacted || !policy.InLayer(b.policy.Layers, properties) {
			return false
		}
		b.replace(properties, found.content)
	}
	// The user's own daemons are out of reach.
	if registry := b.private("gradle/daemon"); !strings.ContainsAny(registry, shellCharacters) {
		b.extend("GRADLE_OPTS", "-Dorg.gradle.daemon.registry.base="+registry)
	}
	return true
}
