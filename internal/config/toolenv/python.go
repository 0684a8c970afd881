package toolenv

import "path/filepath"

func (b *builder) python() {
	b.set("PIP_CACHE_DIR", b.private("pip"))
	b.prefer("PIP_DISABLE_PIP_VERSION_CHECK", "1")

	b.set("UV_CACHE_DIR", b.private("uv"))
	b.set("UV_TOOL_DIR", b.private("uv-tools")) // uvx takes a lock there
	b.prefer("UV_LINK_MODE", "copy")            // no hard link crosses from the cache's mount to the project's
	if !exists(filepath.Join(b.dirs.Dir("XDG_DATA_HOME", ".local/share"), "uv/python")) {
		b.prefer("UV_PYTHON_INSTALL_DIR", b.private("uv-python"))
	}
}
