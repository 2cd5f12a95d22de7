#include <utility>

#include "scenarios/evidence/job.hpp"
#include "scenarios/evidence/plain_data.hpp"

namespace scn::evidence {

/// Runs the instructions of pickle protocols 2 to 5 that make plain data.
class Unpickler {
 public:
  explicit Unpickler(PlainData& data) : data_(data), bytes_(data.texts_) {}

  void run() {
    for (Code code = next_code(); code != Code::stop; code = next_code()) {
      if (!push_scalar(code) && !build(code) && !remember(code)) refuse(code);
    }
    data_.root_ = top();
  }

 private:
  using Value = PlainData::Value;
  using Kind = Value::Kind;

  /// Named as in Python's pickletools.
  // clang-format off
  enum class Code : std::uint8_t {
    mark = '(', stop = '.', none = 'N', binint = 'J', binint1 = 'K', binint2 = 'M', binfloat = 'G',
    binunicode = 'X', binstring = 'T', short_binstring = 'U', binbytes = 'B', short_binbytes = 'C',
    empty_list = ']', empty_tuple = ')', empty_dict = '}', append = 'a', appends = 'e', setitem = 's',
    setitems = 'u', tuple = 't', binget = 'h', long_binget = 'j', binput = 'q', long_binput = 'r',
    proto = 0x80, tuple1 = 0x85, tuple2 = 0x86, tuple3 = 0x87, newtrue = 0x88, newfalse = 0x89, long1 = 0x8a,
    short_binunicode = 0x8c, binunicode8 = 0x8d, memoize = 0x94, frame = 0x95,
  };
  // clang-format on

  [[noreturn]] void damaged() const {
    throw InputError(strformat("a pickle that is damaged at byte {}", at_));
  }

  [[noreturn]] void refuse(Code code) const {
    constexpr std::string_view kConstructing = "cioRbPQ\x81\x82\x83\x84\x92\x93";
    if (kConstructing.find(static_cast<char>(code)) == std::string_view::npos) damaged();
    throw InputError(strformat(
        "refused: at byte {} the pickle would construct a Python object, which no dump does", at_ - 1));
  }

  std::size_t skip(std::uint64_t length) {
    if (length > bytes_.size() - at_)
      throw InputError(strformat("a pickle that is cut at byte {}", bytes_.size()));
    return std::exchange(at_, at_ + length);
  }
  std::uint64_t unsigned_of(std::size_t length) {
    const std::size_t from = skip(length);
    std::uint64_t value = 0;
    while (length-- > 0) value = value << 8U | static_cast<unsigned char>(bytes_[from + length]);
    return value;
  }
  Code next_code() { return static_cast<Code>(bytes_[skip(1)]); }

  bool push(Value value) {
    data_.count_value();
    stack_.push_back(value);
    return true;
  }
  bool push_integer(std::uint64_t value) {
    return push({Kind::integer, 0, static_cast<std::int64_t>(value)});
  }
  bool push_signed(std::size_t length) {
    const std::uint64_t value = unsigned_of(length);
    const bool negative = length > 0 && length < 8 && (value >> (8 * length - 1)) != 0;
    return push_integer(negative ? value | ~std::uint64_t{0} << (8 * length) : value);
  }
  bool push_text(std::size_t length_bytes) {
    const std::uint64_t length = unsigned_of(length_bytes);
    return push({Kind::text, static_cast<std::uint32_t>(length), static_cast<std::int64_t>(skip(length))});
  }
  [[nodiscard]] Value top() const {
    if (stack_.empty()) damaged();
    return stack_.back();
  }

  bool push_scalar(Code code) {
    switch (code) {
      case Code::binfloat: skip(8); [[fallthrough]];  // durations, which nothing reads
      case Code::none: return push({});
      case Code::newtrue: return push_integer(1);
      case Code::newfalse: return push_integer(0);
      case Code::binint1: return push_integer(unsigned_of(1));
      case Code::binint2: return push_integer(unsigned_of(2));
      case Code::binint: return push_signed(4);
      case Code::long1: return push_signed(unsigned_of(1));
      case Code::short_binunicode:
      case Code::short_binstring:
      case Code::short_binbytes: return push_text(1);
      case Code::binunicode:
      case Code::binstring:
      case Code::binbytes: return push_text(4);
      case Code::binunicode8: return push_text(8);
      default: return false;
    }
  }

  /// How many values lie above the latest mark, which is then forgotten.
  std::size_t marked() {
    if (marks_.empty() || marks_.back() > stack_.size()) damaged();
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }
  void move_into(Value container, std::size_t count) {
    std::vector<Value>& content = data_.content(container);
    content.insert(content.end(), stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
  }
  bool extend(Kind kind, std::size_t count) {
    if (count >= stack_.size() || stack_[stack_.size() - count - 1].kind != kind) damaged();
    if (kind == Kind::dict && count % 2 != 0) damaged();
    move_into(stack_[stack_.size() - count - 1], count);
    return true;
  }
  bool push_tuple(std::size_t count) {
    if (count > stack_.size()) damaged();
    const Value tuple = data_.make_container(Kind::list);
    move_into(tuple, count);
    return push(tuple);
  }

  bool build(Code code) {
    switch (code) {
      case Code::mark:
        if (marks_.size() == limits::kDumpNesting) {
          throw InputError(strformat("nested deeper than the limit of {}", limits::kDumpNesting));
        }
        marks_.push_back(stack_.size());
        return true;
      case Code::empty_dict: return push(data_.make_container(Kind::dict));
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
      default: return false;
    }
  }

  /// Picklers number their memo in order, and note each value at most once.
  bool put(std::uint64_t index) {
    if (index > data_.values_) damaged();
    if (index >= memo_.size()) memo_.resize(index + 1);
    memo_[index] = top();
    return true;
  }
  bool get(std::uint64_t index) {
    if (index >= memo_.size()) damaged();
    return push(memo_[index]);
  }

  bool remember(Code code) {
    switch (code) {
      case Code::binput: return put(unsigned_of(1));
      case Code::long_binput: return put(unsigned_of(4));
      case Code::memoize: return put(memo_.size());
      case Code::binget: return get(unsigned_of(1));
      case Code::long_binget: return get(unsigned_of(4));
      case Code::proto: skip(1); return true;
      case Code::frame: skip(8); return true;
      default: return false;
    }
  }

  PlainData& data_;
  std::string_view bytes_;
  std::size_t at_ = 0;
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
