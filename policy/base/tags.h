/* The names by which a directory shows that it is a venv, a cache or a build. */
#pragma once

#include <stdbool.h>

bool tags_include(const char *name);

/* Whether the directory has one of them. */
bool tags_are_in(const char *dir);
