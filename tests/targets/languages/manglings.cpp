// Compiled without optimization, it has a symbol for most rules of C++ name mangling. It is never run.
#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <string>
#include <variant>
#include <vector>

struct Item {
    int field;
    template <class T> operator T() const { return T(); }
    int qualified(int) const & noexcept { return 1; }
    int plain() { return 2; }
    auto operator<=>(const Item &) const = default;
};

int global;
int function(int) { return 0; }
template <auto Value> void of_value() {}
template <class Type> void of_type() {}
template <class... T> auto fold(T... terms) -> decltype((terms + ...)) { return [&] { return (terms + ...); }(); }
template <class T> auto mixed(T t) -> decltype(new T(t), sizeof(T) > 2 ? t : -t, static_cast<long>(t), T{t}) {
    return [&] { return t; }();
}
int with_default(int value = [] { return 1; }()) { return value; }
auto variadic = [](auto &&...all) { return sizeof...(all); };

int main() {
    std::vector<int> numbers{1, 2};
    for (int each : numbers | std::views::filter([](int n) { return n > 1; }) | std::views::reverse) global += each;
    std::ranges::sort(numbers);
    std::reverse(numbers.begin(), numbers.end());
    std::visit([](auto &&) {}, std::variant<int, std::string>());
    std::map<std::string, std::tuple<int, char>>()["key"];
    std::bind(function, std::placeholders::_1)(1);
    char *converted = Item();

    of_value<&Item::qualified>(), of_value<&Item::plain>(), of_value<&Item::field>(), of_value<function>();
    of_value<&global>(), of_value<nullptr>(), of_value<'a'>(), of_value<-3L>(), of_value<Item{3}>();
    of_type<int (*(*)(int))(char)>(), of_type<const char(&)[3][4]>(), of_type<void (*const *)()>();
    of_type<int (Item::*)(int) const & noexcept>(), of_type<int Item::*const>(), of_type<int(*(&)())[2]>();
    of_type<const volatile int *__restrict>(), of_type<_Complex double>(), of_type<void(...)>(), of_type<int[]>();
    return fold(1, 2) + mixed(1) + with_default() + variadic(1, 'a') + *converted;
}
