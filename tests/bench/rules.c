/* Prints what reading 10,000 rules and one policy_see() cost: `meson test --benchmark -v`. */
#include "tests/unit/rules/fixture.h"

#include <stdio.h>
#include <time.h>

#define CALLS 500000

static double cpu_microseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void measure(int count)
{
    static const char *const shapes[][2] = {
        {"hide name", ""},         {"ro *.ext", ""},          {"hide prefix", "*"},
        {"ro ./src/dir", "/file"}, {"hide **/dir", "/*.key"},
    };
    g_autoptr(GString) rules = g_string_new(NULL);
    const char *path = at("src/module/internal/handler.c");

    for (int i = 0; i < count; i++) {
        const char *const *shape = shapes[i % G_N_ELEMENTS(shapes)];
        g_string_append_printf(rules, "%s%d%s\n", shape[0], i, shape[1]);
    }

    double start = cpu_microseconds();
    build(rules->str);
    double built = cpu_microseconds();
    for (int i = 0; i < CALLS; i++)
        assert_int_equal(policy_see(fixture.policy, path, false).access, POLICY_RW);
    printf("%5d rules: %.2f ms to build, %.2f us a look-up\n", count, (built - start) / 1e3,
           (cpu_microseconds() - built) / CALLS);
}

int main(void)
{
    fixture_setup(NULL);
    measure(0);
    measure(100);
    measure(RULE_COUNT_LIMIT);
    return fixture_teardown(NULL);
}
