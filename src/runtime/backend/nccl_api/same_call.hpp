#pragma once

#include <type_traits>

namespace scn::nccl {

/// Whether an argument of the one type is passed as one of the other. A handle of ours stands for a pointer.
template <class Ours, class Theirs>
inline constexpr bool kPassedAlike = sizeof(Ours) == sizeof(Theirs) &&
                                     std::is_scalar_v<Theirs>&&  // NOLINT(bugprone-sizeof-expression)
                                         std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs> &&
                                     (std::is_pointer_v<Theirs> || !std::is_pointer_v<Ours>);

/// Gives a vendor's function the type that we declared for it. It compiles only if the two are called alike.
template <class... Ours, class Code, class... Theirs>
void assign_call(int (*&ours)(Ours...), Code (*theirs)(Theirs...)) {
  static_assert(sizeof(Code) == sizeof(int) && (kPassedAlike<Ours, Theirs> && ...));
  ours = reinterpret_cast<int (*)(Ours...)>(reinterpret_cast<void (*)()>(theirs));
}

}  // namespace scn::nccl
