package(default_visibility = ["//:above_compiler"])
