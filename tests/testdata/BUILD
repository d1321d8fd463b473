package(default_visibility = ["//:above_compiler"])

# README.md says what each folder holds.
[
    filegroup(
        name = folder,
        srcs = glob([folder + "/**"]),
    )
    for folder in glob(
        ["*"],
        exclude = [
            "BUILD",
            "README.md",
        ],
        exclude_directories = 0,
    )
]
