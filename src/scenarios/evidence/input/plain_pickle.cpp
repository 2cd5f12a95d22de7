#include <utility>

#include "scenarios/evidence/input/plain_data.hpp"
#include "scenarios/evidence/limits.hpp"
#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

namespace scn::evidence {

/// Runs the instructions of pickle protocols 2 to 5 that make plain data.
class Unpickler {
 public:
  explicit Unpickler(PlainData& data) : data_(data), bytes_(data.texts_) {}

  void run() {
    // A large pickle is measured first, so that refusing it takes little memory.
    constexpr std::size_t kSmall = 1U << 20U;
    if (bytes_.size() > kSmall) {
      for (Code code = next().code; code != Code::stop; code = next().code) measure(code);
      at_ = depth_ = data_.values_ = 0;
    }
    for (Instruction each = next(); each.code != Code::stop; each = next()) {
      measure(each.code);
      execute(each);
    }
    data_.root_ = top();
  }

 private:
  using Value = PlainData::Value;
  using Kind = Value::Kind;

  /// Named as in Python's pickletools.
  // clang-format off
  enum Code : std::uint8_t {
    mark = '(', stop = '.', none = 'N', binint = 'J', binint1 = 'K', binint2 = 'M', binfloat = 'G',
    binunicode = 'X', binstring = 'T', short_binstring = 'U', binbytes = 'B', short_binbytes = 'C',
    empty_list = ']', empty_tuple = ')', empty_dict = '}', append = 'a', appends = 'e', setitem = 's',
    setitems = 'u', tuple = 't', binget = 'h', long_binget = 'j', binput = 'q', long_binput = 'r',
    proto = 0x80, tuple1 = 0x85, tuple2 = 0x86, tuple3 = 0x87, newtrue = 0x88, newfalse = 0x89, long1 = 0x8a,
    short_binunicode = 0x8c, binunicode8 = 0x8d, memoize = 0x94, frame = 0x95,
  };
  // clang-format on

  /// One of several that do the same stands for them all: `none` for scalars, `binget` and `binput`.
  struct Instruction {
    Code code;
    Value operand{};
  };

  [[noreturn]] void damaged() const {
    throw InputError(strformat("a pickle that is damaged at byte {}", at_));
  }

  [[noreturn]] void cut() const {
    throw InputError(strformat("a pickle that is cut at byte {}", bytes_.size()));
  }

  [[noreturn]] void refuse(Code code) const {
    constexpr std::string_view kConstructing = "cioRbPQ\x81\x82\x83\x84\x92\x93";
    if (kConstructing.find(static_cast<char>(code)) == std::string_view::npos) damaged();
    throw InputError(strformat(
        "refused: at byte {} the pickle would construct a Python object, which no dump does", at_ - 1));
  }

  std::size_t skip(std::uint64_t length) {
    if (length > bytes_.size() - at_) cut();
    return std::exchange(at_, at_ + length);
  }
  std::uint64_t unsigned_of(std::size_t length) {
    const std::size_t from = skip(length);
    std::uint64_t value = 0;
    while (length-- > 0) value = value << 8U | static_cast<unsigned char>(bytes_[from + length]);
    return value;
  }
  static Instruction numbered(Code code, std::uint64_t number) {
    return {code, {Kind::integer, 0, static_cast<std::int64_t>(number)}};
  }
  Instruction signed_of(std::size_t length) {
    const std::uint64_t value = unsigned_of(length);
    const bool negative = length > 0 && length < 8 && (value >> (8 * length - 1)) != 0;
    return numbered(Code::none, negative ? value | ~std::uint64_t{0} << (8 * length) : value);
  }
  Instruction text_of(std::size_t length_bytes) {
    const std::uint64_t length = unsigned_of(length_bytes);
    return {Code::none,
            {Kind::text, static_cast<std::uint32_t>(length), static_cast<std::int64_t>(skip(length))}};
  }

  [[gnu::always_inline]] Instruction next() {
    const auto code = static_cast<Code>(bytes_[skip(1)]);
    switch (static_cast<int>(code)) {                     // any byte can come
      case Code::binfloat: skip(8); return {Code::none};  // durations, which nothing reads
      case Code::newtrue: return numbered(Code::none, 1);
      case Code::newfalse: return numbered(Code::none, 0);
      case Code::binint1: return numbered(Code::none, unsigned_of(1));
      case Code::binint2: return numbered(Code::none, unsigned_of(2));
      case Code::binint: return signed_of(4);
      case Code::long1: return signed_of(unsigned_of(1));
      case Code::short_binunicode:
      case Code::short_binstring:
      case Code::short_binbytes: return text_of(1);
      case Code::binunicode:
      case Code::binstring:
      case Code::binbytes: return text_of(4);
      case Code::binunicode8: return text_of(8);
      case Code::binput: return numbered(Code::binput, unsigned_of(1));
      case Code::long_binput: return numbered(Code::binput, unsigned_of(4));
      case Code::binget: return numbered(Code::binget, unsigned_of(1));
      case Code::long_binget: return numbered(Code::binget, unsigned_of(4));
      case Code::proto: skip(1); return {code};
      case Code::frame: skip(8); return {code};
      default: return {code};
    }
  }

  [[gnu::always_inline]] void measure(Code code) {
    switch (static_cast<int>(code)) {
      case Code::mark: ++depth_; break;
      case Code::tuple: ++data_.values_; [[fallthrough]];
      case Code::appends:
      case Code::setitems:
        if (depth_-- == 0) damaged();
        break;
      case Code::none:
      case Code::binget:
      case Code::empty_dict:
      case Code::empty_list:
      case Code::empty_tuple:
      case Code::tuple1:
      case Code::tuple2:
      case Code::tuple3: ++data_.values_; break;
      case Code::append:
      case Code::setitem:
      case Code::binput:
      case Code::memoize:
      case Code::proto:
      case Code::frame: break;
      default: refuse(code);
    }
    if (data_.values_ > limits::kDumpValues || depth_ > limits::kDumpNesting) data_.check_limits(depth_);
  }

  [[nodiscard]] Value top() const {
    if (stack_.empty()) damaged();
    return stack_.back();
  }

  /// How many values lie above the latest mark, which is then forgotten.
  std::size_t marked() {
    if (marks_.back() > stack_.size()) damaged();
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }
  void move_into(Value container, std::size_t count) {
    std::vector<Value>& content = data_.content(container);
    content.insert(content.end(), stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
  }
  void extend(Kind kind, std::size_t count) {
    if (count >= stack_.size() || stack_[stack_.size() - count - 1].kind != kind) damaged();
    if (kind == Kind::dict && count % 2 != 0) damaged();
    move_into(stack_[stack_.size() - count - 1], count);
  }
  void push_tuple(std::size_t count) {
    if (count > stack_.size()) damaged();
    const Value made_tuple = data_.make_container(Kind::list);
    move_into(made_tuple, count);
    stack_.push_back(made_tuple);
  }

  /// Picklers number their memo in order, and note each value at most once.
  void put(std::size_t index) {
    if (index > data_.values_) damaged();
    if (index >= memo_.size()) memo_.resize(index + 1);
    memo_[index] = top();
  }

  [[gnu::always_inline]] void execute(const Instruction& instruction) {
    const auto index = static_cast<std::size_t>(instruction.operand.number);
    switch (static_cast<int>(instruction.code)) {
      case Code::none: return stack_.push_back(instruction.operand);
      case Code::mark: return marks_.push_back(stack_.size());
      case Code::empty_dict: return stack_.push_back(data_.make_container(Kind::dict));
      case Code::empty_list:
      case Code::empty_tuple: return push_tuple(0);
      case Code::tuple1: return push_tuple(1);
      case Code::tuple2: return push_tuple(2);
      case Code::tuple3: return push_tuple(3);
      case Code::tuple: return push_tuple(marked());
      case Code::append: return extend(Kind::list, 1);
      case Code::appends: return extend(Kind::list, marked());
      case Code::setitem: return extend(Kind::dict, 2);
      case Code::setitems: return extend(Kind::dict, marked());
      case Code::binput: return put(index);
      case Code::memoize: return put(memo_.size());
      case Code::binget:
        if (index >= memo_.size()) damaged();
        return stack_.push_back(memo_[index]);
      default: return;
    }
  }

  PlainData& data_;
  std::string_view bytes_;
  std::size_t at_ = 0;
  std::size_t depth_ = 0;
  std::vector<Value> stack_;
  std::vector<std::size_t> marks_;
  std::vector<Value> memo_;
};

PlainData PlainData::from_pickle(std::string bytes) {
  PlainData data;
  data.texts_ = std::move(bytes);
  Unpickler(data).run();
  return data;
}

}  // namespace scn::evidence
